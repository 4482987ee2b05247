"""What CI has said about a commit, on Gitea and GitHub."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Literal

from msgspec import Struct

from harnessd.sources.api.http import Http, unless_refused
from harnessd.sources.api.pulls import repo_path

State = Literal["running", "failed", "passed"]
_LOG_BYTES = 256 * 1024
_NOISE = re.compile(r"^\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ?|\x1b\[[\d;]*[A-Za-z]|\r", re.MULTILINE)
_STATES: dict[str, State] = {
    **dict.fromkeys(("failure", "error", "timed_out", "startup_failure"), "failed"),
    **dict.fromkeys(("pending", ""), "running"),
}


class Check(Struct, frozen=True):
    name: str
    state: State
    summary: str = ""
    url: str = ""
    job: int = 0  # of the forge's own Actions, which has a log


class Job(Struct):
    id: int
    name: str = ""
    conclusion: str | None = None
    html_url: str | None = None


class _Status(Struct):
    context: str = ""
    state: str = ""  # GitHub's word
    status: str = ""  # and Gitea's
    description: str | None = None
    target_url: str | None = None


class Checks(ABC):
    """Every method may raise ServiceError."""

    def __init__(self, http: Http) -> None:
        self.http = http

    async def of_commit(self, repo: str, commit: str) -> list[Check]:
        """The newest result of each check."""
        found = await self.http.pages(f"{repo_path(repo)}/commits/{commit}/status", _Status, under="statuses")
        return [
            Check(one.context, state_of(one.state or one.status), one.description or "", one.target_url or "")
            for one in found
        ]

    async def log(self, repo: str, commit: str, check: Check, runs: Collection[int]) -> str:
        """Its end, or nothing if the forge has none to give. `runs` are those that webhooks have named."""
        with unless_refused():
            if url := await self._log_url(repo, commit, check, runs):
                data = await self.http.download(url, _LOG_BYTES, with_token=True, tail=True)
                text = _NOISE.sub("", data.decode(errors="replace"))
                # GitHub goes on with the steps that clean up.
                before, error, after = text.rpartition("##[error]")
                return (before + error + after.partition("\n")[0] if error else text).strip()
        return ""

    @abstractmethod
    async def _log_url(self, repo: str, commit: str, check: Check, runs: Collection[int]) -> str: ...

    def _job_log(self, repo: str, job: int) -> str:
        return f"{self.http.url}{repo_path(repo)}/actions/jobs/{job}/logs"

    async def _jobs(self, repo: str, commit: str, runs: Collection[int] = ()) -> list[Job]:
        path, jobs = f"{repo_path(repo)}/actions/runs", []
        with unless_refused():
            runs = runs or [
                run.id
                for run in await self.http.pages(path, Job, {"head_sha": commit}, under="workflow_runs")
            ]
            for run in runs:
                jobs += await self.http.pages(f"{path}/{run}/jobs", Job, under="jobs")
        return jobs


def state_of(word: str | None) -> State:
    """A check that was cancelled or skipped says nothing against the commit."""
    return _STATES.get(word or "", "passed")
