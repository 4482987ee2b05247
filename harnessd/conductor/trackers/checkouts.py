"""A subject's own checkout: brought up to date before a turn, and published as a pull request after it."""

import asyncio
import hashlib
from dataclasses import dataclass, replace
from pathlib import Path

from harnessd.conductor.trackers import wording
from harnessd.conductor.trackers.git import Access, Git, GitError
from harnessd.conductor.trackers.wording import DIFF_FILE, name_of
from harnessd.conductor.trackers.work import turn_key
from harnessd.config import Config, clean
from harnessd.config.sources import Forge
from harnessd.errors import HarnessError
from harnessd.service import log
from harnessd.sources.api.forge import ForgeApi
from harnessd.sources.api.http import ServiceError
from harnessd.sources.decision import Policy
from harnessd.store import Connection, Database, audit, conversations, events, trackers, turns
from harnessd.store.event import Work, subject_id
from harnessd.store.trackers import Checkout, OwnPull
from harnessd.store.turns import Turn
from harnessd.text import one_line

BRANCH_PREFIX = "harnessd/"
_NO_REPOSITORY = "The repository is empty or could not be found, so I worked without it and kept no files."


@dataclass(frozen=True)
class Job:
    """One turn's use of a checkout."""

    turn: Turn
    work: Work
    api: ForgeApi
    login: str
    policy: Policy

    @property
    def withheld(self) -> tuple[str, ...]:
        assert isinstance(self.policy.settings, Forge)
        return self.policy.settings.withheld

    @property
    def repo(self) -> str:
        return self.work.event.repo or ""


class Checkouts:
    def __init__(self, config: Config, db: Database) -> None:
        self._config = config
        self._db = db
        self._removing = asyncio.Lock()

    async def prepare(self, job: Job) -> Path:
        async with self._removing:
            git, known = self._git(job.work.thread), self._known(job.work.thread)
        if known and known.turn_id == job.turn.id and git.tree.is_dir():
            return git.tree  # the turn resumes, among its own changes
        # Changes that the last turn could not publish are carried along. Those that it withheld are not.
        unpublished = known if known and not known.remark else None
        start = unpublished.start if unpublished and git.tree.is_dir() and git.repository.is_dir() else ""
        # Recorded first, so that even a failed fetch is cleared away with its subject.
        await self._save(Checkout(job.work.thread, 0, start, "", ""))
        await git.create(excluded=DIFF_FILE)
        try:
            checkout = await self._bring_up_to_date(job, git, start)
        except (GitError, ServiceError) as error:
            missing = error.missing if isinstance(error, GitError) else error.status == 404
            if start or not missing:
                raise
            log.warning(f"working without a checkout: {error}", turn=job.turn.id, event=job.turn.event_id)
            checkout = Checkout(job.work.thread, job.turn.id, "", "", "", _NO_REPOSITORY)
        await self._save(checkout)
        return git.tree

    async def publish(self, job: Job) -> str:
        """Says what came of the turn's changes. Each step can be repeated."""
        checkout, git = self._known(job.work.thread), self._git(job.work.thread)
        if not checkout or checkout.turn_id != job.turn.id:
            return ""
        if checkout.remark:
            return checkout.remark
        await git.create(excluded=DIFF_FILE)
        # On a branch of the repository itself, a stranger's commits would run in CI with its secrets.
        withheld = ("*",) if checkout.untrusted else job.withheld
        patch = await git.commit(job.login, _commit_message(job), withheld)
        aside = wording.withheld(clean(patch), from_fork=checkout.untrusted) if patch else ""
        if await git.commit_of("HEAD") == checkout.start:
            await self._save(replace(checkout, remark=aside))
            return aside
        await self._push(job, git, checkout.branch)
        number, proposed = await _propose(job, checkout)
        remark = f"{proposed}\n\n{aside}".strip()
        checkout = replace(checkout, start=await git.commit_of("HEAD"), remark=remark)
        event = job.work.event
        subject = subject_id(event.source, event.site, event.repo, number)
        async with self._db.write() as connection:
            trackers.set_checkout(connection, checkout)
            trackers.set_own_pull(
                connection, OwnPull(subject, job.work.thread, number, checkout.branch, checkout.base)
            )
            audit.record(
                connection, "changes.pushed", turn=job.turn.id, subject=subject, branch=checkout.branch
            )
        return remark

    async def remove_closed(self) -> None:
        with self._db.read() as connection:
            closed = [one for one in trackers.subjects_checked_out(connection) if _is_over(connection, one)]
        for subject in closed:
            async with self._removing:
                async with self._db.write() as connection:
                    if not _is_over(connection, subject):
                        continue
                    trackers.set_checkout(connection, Checkout(subject, 0, "", "", ""))
                try:
                    await self._git(subject).remove()
                except GitError as error:
                    log.warning(f"cannot remove a checkout: {error}", subject=subject)
                    continue
                async with self._db.write() as connection:
                    trackers.drop_checkout(connection, subject)
                    audit.record(connection, "checkout.removed", subject=subject)

    async def _bring_up_to_date(self, job: Job, git: Git, start: str) -> Checkout:
        remote, event = await job.api.remote(job.repo), job.work.event
        if not remote.default_branch:
            raise GitError("the repository's default branch was not found")
        access = Access(remote.clone_url, job.login, job.api.token)
        branch = f"{BRANCH_PREFIX}{job.work.thread.rpartition('#')[2]}-{turn_key(job.turn)[:6]}"
        base, target, compared, untrusted = remote.default_branch, "", "", False
        if event.is_pull and (pull := await job.api.pull(job.repo, event.number or 0)).base:
            base = pull.base.ref
            if pull.state != "closed":
                compared = await git.fetch(access, f"refs/heads/{base}")
                # Gitea updates refs/pull a moment after the branch.
                inside = pull.head.ref if pull.head and pull.head.repo and pull.head.is_in(job.repo) else ""
                inside = "" if inside.startswith("refs/") else inside
                target = await git.fetch(
                    access, f"refs/heads/{inside}" if inside else f"refs/pull/{event.number}/head"
                )
                base = inside or base
                untrusted = not inside and not job.policy.names(pull.user.login if pull.user else "")
        if own := await self._open_pull(job):
            tip = await git.fetch(access, f"refs/heads/{own.branch}", history=bool(target))
            # If its author has pushed since, what is asked about is the pull request, not our old proposal.
            if not target or await git.contains(tip, target):
                target, branch, base = tip, own.branch, own.base
        target = target or await git.fetch(access, f"refs/heads/{base}", history=False)
        await git.move_to(target, start)
        await git.write_diff(compared, DIFF_FILE)
        return Checkout(job.work.thread, job.turn.id, target, branch, base, untrusted=untrusted)

    async def _open_pull(self, job: Job) -> OwnPull | None:
        with self._db.read() as connection:
            own = trackers.own_pull(connection, job.work.event.subject)
            own = own or trackers.newest_pull(connection, job.work.thread)
        return own if own and await job.api.find_pull(job.repo, own.branch) else None

    async def _push(self, job: Job, git: Git, branch: str) -> None:
        remote = await job.api.remote(job.repo)
        if branch == remote.default_branch or not branch.startswith(BRANCH_PREFIX):
            raise HarnessError(
                f"{branch} is the default branch, or not the agent's own, so nothing was pushed"
            )
        access = Access(remote.clone_url, job.login, job.api.token)
        try:
            await git.push(access, branch)
        except GitError as error:
            if "[rejected]" not in error.message:
                raise
            await git.merge(job.login, await git.fetch(access, f"refs/heads/{branch}"))
            await git.push(access, branch)

    def _git(self, subject: str) -> Git:
        name = f"{subject.rpartition('#')[2]}-{hashlib.sha256(subject.encode()).hexdigest()[:16]}"
        return Git(self._config.state_dir / "git" / name, self._config.work_dir / f"checkout-{name}")

    def _known(self, subject: str) -> Checkout | None:
        with self._db.read() as connection:
            return trackers.checkout(connection, subject)

    async def _save(self, checkout: Checkout) -> None:
        async with self._db.write() as connection:
            trackers.set_checkout(connection, checkout)


async def _propose(job: Job, checkout: Checkout) -> tuple[int, str]:
    """The pull request's number, and a line about it."""
    event = job.work.event
    if pull := await job.api.find_pull(job.repo, checkout.branch):
        return pull.number or 0, f"The changes are in pull request #{pull.number}."
    link = f"For #{event.number}." if event.is_pull else f"Closes #{event.number}."
    title = one_line(event.title or name_of(event))
    text = wording.postable(f"{link}\n\n{job.turn.answer}", event.source, job.api.longest_text)
    pull = await job.api.open_pull(job.repo, checkout.branch, checkout.base, title, text)
    return pull.number or 0, f"I opened pull request #{pull.number} with the changes."


def _commit_message(job: Job) -> str:
    event = job.work.event
    return f"{one_line(event.title or 'Changes', 72)}\n\nAsked for by {one_line(event.login)} in #{event.number}.\n"


def _is_over(connection: Connection, subject: str) -> bool:
    """Closed, and with no turn left to run. Events come out of order, so their own times decide."""
    conversation = conversations.by_key(connection, subject)
    changes = events.recent(connection, subject, ("closed", "merged", "reopened"), limit=10)
    newest = max(changes, key=lambda stored: (stored.event.occurred_at or 0, stored.id), default=None)
    if newest is None:
        newest = next(iter(events.recent(connection, subject, limit=1)), None)
    closed = newest is not None and newest.event.closed
    return closed and not (conversation and turns.unfinished(connection, conversation.id))
