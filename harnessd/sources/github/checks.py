"""Commit statuses and check runs on GitHub, and the logs of its Actions."""

from collections.abc import Collection

from msgspec import Struct

from harnessd.sources.api.checks import Check, Checks, Job, state_of
from harnessd.sources.api.http import unless_refused
from harnessd.sources.api.pulls import repo_path


class _Output(Struct):
    title: str | None = None
    summary: str | None = None
    text: str | None = None


class _App(Struct):
    slug: str = ""


class _Run(Job):
    output: _Output | None = None
    app: _App | None = None


class GitHubChecks(Checks):
    async def of_commit(self, repo: str, commit: str) -> list[Check]:
        statuses = []
        with unless_refused(403):
            statuses = await super().of_commit(repo, commit)
        with unless_refused(403):
            runs = await self.http.pages(
                f"{repo_path(repo)}/commits/{commit}/check-runs", _Run, under="check_runs"
            )
            return statuses + [_check(run) for run in runs]
        # A token that may not read checks may still read Actions.
        jobs = await self._jobs(repo, commit)
        return statuses + [
            Check(one.name, state_of(one.conclusion), "", one.html_url or "", one.id) for one in jobs
        ]

    async def _log_url(self, repo: str, commit: str, check: Check, runs: Collection[int]) -> str:
        return self._job_log(repo, check.job) if check.job else ""


def _check(run: _Run) -> Check:
    output = run.output or _Output()
    summary = "\n".join(filter(None, (output.title, output.summary, output.text)))
    job = run.id if run.app and run.app.slug == "github-actions" else 0  # a job has the id of its check run
    return Check(run.name, state_of(run.conclusion), summary, run.html_url or "", job)
