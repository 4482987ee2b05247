"""Commit statuses on Gitea and Forgejo, and the logs of their Actions."""

import re
from collections.abc import Collection

from harnessd.sources.api.checks import Check, Checks

_JOB_PAGE = re.compile(r"/actions/runs/\d+/jobs/\d+$")


class GiteaChecks(Checks):
    async def _log_url(self, repo: str, commit: str, check: Check, runs: Collection[int]) -> str:
        if not (page := _JOB_PAGE.search(check.url)):
            return ""
        # The page has numbers of its own, and the API takes ids. Only an owner may list a repository's runs.
        for job in await self._jobs(repo, commit, runs):
            if (job.html_url or "").endswith(page[0]):
                return self._job_log(repo, job.id)
        return f"{self.http.url.removesuffix('/api/v1')}/{repo}{page[0]}/logs"  # open if the repository is public
