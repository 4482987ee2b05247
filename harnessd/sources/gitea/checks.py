"""Commit statuses on Gitea and Forgejo, and the logs of their Actions."""

import re
from collections.abc import Collection

from msgspec import Struct

from harnessd.sources.api.checks import Check, Checks, Job
from harnessd.sources.api.http import Http, unless_refused
from harnessd.sources.api.pulls import repo_path

_JOB_PAGE = re.compile(r"(/actions/runs/\d+)/jobs/\d+$")
_FARTHEST_JOB = 100


class _Task(Struct):
    """One attempt at a job."""

    id: int
    url: str = ""  # its run's page


class _Job(Job):
    run_id: int = 0


class GiteaChecks(Checks):
    def __init__(self, http: Http) -> None:
        super().__init__(http)
        self._jobs_ahead = 0  # how far the ids of jobs were last found to be ahead of those of tasks

    async def _log_url(self, repo: str, commit: str, check: Check, runs: Collection[int]) -> str:
        if not (page := _JOB_PAGE.search(check.url)):
            return ""
        # The page has numbers of its own, and the API takes ids.
        jobs = await self._jobs(repo, commit, runs)
        if not jobs and await self.http.get(repo_path(repo), bool, under="private"):
            jobs = await self._jobs(repo, commit, await self._run_by_its_task(repo, page[1]))
        for job in jobs:
            if (job.html_url or "").endswith(page[0]):
                return self._job_log(repo, job.id)
        return f"{self.http.url.removesuffix('/api/v1')}/{repo}{page[0]}/logs"  # open if the repository is public

    async def _run_by_its_task(self, repo: str, run_page: str) -> list[int]:
        """The id of that run, if it can be found.

        Gitea 1.25 lets a reader get any job of the repository, but list only its tasks, which name no id but their
        own. Nearly every job on the site has one task, so the two ids lie close together.
        """
        path = f"{repo_path(repo)}/actions"
        tasks = await self.http.get(f"{path}/tasks", list[_Task], {"limit": 50}, under="workflow_runs")
        if not (task := min((one.id for one in tasks if one.url.endswith(run_page)), default=0)):
            return []
        for offset in sorted(range(-_FARTHEST_JOB, _FARTHEST_JOB + 1), key=abs):
            if (number := task + self._jobs_ahead + offset) > 0:
                with unless_refused(404):  # it is another repository's
                    job = await self.http.get(f"{path}/jobs/{number}", _Job)
                    if f"{run_page}/jobs/" in (job.html_url or ""):
                        self._jobs_ahead = number - task
                        return [job.run_id]
        return []
