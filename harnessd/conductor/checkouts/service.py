"""A subject's checkout through one turn: made ready before it, and published after it."""

import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from harnessd.agent.tools import Tool, Verdict
from harnessd.agent.workspace import Workspace
from harnessd.conductor.checkouts import wording
from harnessd.conductor.checkouts.git import Author, GitError
from harnessd.conductor.checkouts.inside import inside
from harnessd.conductor.checkouts.job import Job, in_checkout, layout_of, with_old_commits
from harnessd.conductor.checkouts.plan import make_plan, new_branch
from harnessd.conductor.checkouts.proposal import propose
from harnessd.conductor.checkouts.publishing import Publisher, Source, Target
from harnessd.conductor.checkouts.stores import Stores
from harnessd.conductor.checkouts.tool import Wording, pull_request_tool
from harnessd.conductor.checkouts.upkeep import Upkeep
from harnessd.config import Config, clean
from harnessd.service import log
from harnessd.sources.api.http import ServiceError
from harnessd.sources.api.pulls import Pull
from harnessd.store import Connection, Database, audit, checkouts, history
from harnessd.store.checkouts import Checkout, OwnPull
from harnessd.store.turns import Turn
from harnessd.text import one_line

_INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md")
_LONGEST_DIFF_BYTES = 500_000
_IN_REVIEW = "a review publishes only what you commit"


class Checkouts:
    def __init__(self, config: Config, db: Database) -> None:
        self._db = db
        self._stores = Stores(config)
        self._addresses: dict[tuple[str, str], str] = {}
        self.upkeep = Upkeep(config, db, self._stores)

    def directory_of(self, job: Job) -> Path:
        return self._stores.directory_of(job.thread)

    async def prepare(self, job: Job, workspace: Workspace) -> Workspace:
        """`workspace` is the turn's, in `directory_of`."""
        store = self._stores.of(job.thread)
        async with self._stores.lock(store.path):  # upkeep may be at it
            checkout = self._known(job)
            self._stores.make_directory(job.thread)
            # A turn that resumes finds its own changes in place.
            resumes = checkout.turn_id == job.turn.id
            if resumes and checkout.email and checkout.start and store.exists:
                async with inside(self._workspace(job, workspace, checkout)) as repository:
                    await repository.check_out(layout_of(checkout, store, job.login), resumes=True)
            else:
                checkout = await self._bring_up_to_date(job, workspace, checkout, resumes=resumes)
        files = (
            await store.read(checkout.forge[checkout.upstream], _INSTRUCTION_FILES) if checkout.start else {}
        )
        workspace = self._workspace(job, workspace, checkout)
        return replace(workspace, instruction_files=files, briefing=checkout.briefing)

    def tool(self, job: Job) -> Tool:
        return pull_request_tool(partial(self._word, job), Verdict("allow", "it words the turn's own result"))

    async def closing_note(self, job: Job, workspace: Workspace) -> str:
        checkout = self._known(job)
        if not checkout.start or not workspace.directory.is_dir():
            return ""
        source = self._source(job, workspace, checkout)
        async with inside(workspace) as repository:
            survey = await repository.survey(source.branch, source.known)
        doubts = source.leftovers(survey).doubts if survey else {}
        return wording.closing_note(doubts) if doubts else ""

    async def publish(self, job: Job, workspace: Workspace) -> str:
        """Says what came of the turn's changes. It goes on from where an earlier call was cut off."""
        checkout = self._known(job)
        if checkout.turn_id != job.turn.id:
            return ""
        if checkout.stage == "working" and not checkout.email:  # the turn ran before checkouts had a .git
            await self.prepare(job, workspace)
            checkout = self._known(job)
        withheld = () if checkout.untrusted else job.withheld  # there, everything is
        publisher = Publisher(self._stores.of(job.thread), Author(job.login, checkout.email), withheld)
        if checkout.stage == "working":
            checkout = await self._collect(
                job, self._workspace(job, workspace, checkout), checkout, publisher
            )
            await self._save(checkout)
        if checkout.stage == "collected":
            checkout = await self._propose(job, checkout, publisher)
        return checkout.remark

    async def diff(self, turn: Turn) -> str:
        """What a finished turn changed. Empty if nothing, or once its checkout has been removed."""
        if not turn.work or not (store := self._stores.of(turn.work.thread)).exists:
            return ""
        refs = f"refs/turns/{turn.id}"
        if not await store.commit_of(f"{refs}/end"):
            return ""
        return clean(await store.patch(f"{refs}/start", f"{refs}/end", _LONGEST_DIFF_BYTES))

    async def recover_pull(self, job: Job) -> None:
        """Learn of the pull request that this turn opened before a restore made the database forget it."""
        if pull := await job.api.pulls.find(job.repo, new_branch(job)):
            async with self._db.write() as connection:
                _record(connection, job, pull)

    async def _bring_up_to_date(
        self, job: Job, workspace: Workspace, known: Checkout, *, resumes: bool
    ) -> Checkout:
        store = self._stores.of(job.thread)
        if not known.used_at:
            # Recorded first, so that even a failed fetch is cleared away with its subject.
            await self._save(known := replace(known, used_at=time.time()))
        known = await with_old_commits(known, store)
        with self._db.read() as connection:
            recorded = checkouts.newest_pull(connection, job.thread)
        try:
            plan = await make_plan(job, self._stores, known, recorded)
        except (GitError, ServiceError) as error:
            missing = error.missing if isinstance(error, GitError) else error.status == 404
            if known.start or not missing:
                raise
            log.warning(f"working without a checkout: {error}", turn=job.turn.id, event=job.turn.event_id)
            checkout = Checkout(job.thread, job.turn.id, stage="published", remark=wording.NO_REPOSITORY)
            await self._save(checkout := replace(checkout, used_at=time.time()))
            return checkout
        previous = known.start and await store.commit_of(known.start) if known.dirty else ""
        checkout = Checkout(
            job.thread,
            job.turn.id,
            start=previous if resumes and previous else plan.start,
            branch=known.branch if resumes and known.branch else plan.branch,
            base=plan.base,
            upstream=plan.upstream,
            forge=plan.forge,
            untrusted=plan.untrusted,
            reviews=plan.theirs is not None and job.event.verb not in ("commented", "reviewed"),
            email=await self._address(job),
            unpushed=plan.start if plan.carried else "",
            dirty=True,
            used_at=time.time(),
        )
        if plan.carried:
            checkout = replace(checkout, title=known.title, body=known.body, draft=known.draft)
        layout = layout_of(checkout, store, job.login, diff=plan.theirs is not None)
        dropped = "" if plan.carried else known.unpushed and await store.commit_of(known.unpushed)
        layout = replace(
            layout, previous=previous, old_branch=known.branch, dirty=known.dirty, dropped=dropped
        )
        async with inside(self._workspace(job, workspace, checkout)) as repository:
            unpublished = await repository.check_out(
                replace(layout, last_turn=known.turn_id), resumes=resumes
            )
        checkout = replace(checkout, briefing=await wording.briefing(plan, store, unpublished, job.withheld))
        async with self._db.write() as connection:
            checkouts.put(connection, checkout)
            if plan.own and not checkouts.own_pull(connection, job.subject_of(plan.own)):
                _record(connection, job, plan.own)
        return checkout

    async def _collect(
        self, job: Job, workspace: Workspace, checkout: Checkout, publisher: Publisher
    ) -> Checkout:
        asked = f"Asked for by {one_line(job.event.login)} in #{job.event.number}."
        message = f"{one_line(checkout.title or job.event.title or 'Changes', 72)}\n\n{asked}"
        store = self._stores.of(job.thread)
        source = self._source(job, workspace, checkout)
        found = await publisher.collect(source, message) if store.exists else None
        if found is None:
            return replace(checkout, stage="published", remark=wording.GONE)
        if commit := found.commit:
            ends = {"start": checkout.start, "end": commit}
            refs = "".join(f"update refs/turns/{job.turn.id}/{name} {at}\n" for name, at in ends.items())
            await store.git("update-ref", "--stdin", stdin=refs.encode())
        patch = found.withheld
        if commit and checkout.untrusted:
            commit, patch = "", await store.patch(checkout.start, commit)
        elif commit and (pushed := checkout.forge.get(checkout.branch)):
            # Commits that people added while ours could not be pushed are not ours to replace.
            seen = await store.git("merge-base", pushed, checkout.start)
            commit = await publisher.on_top_of(commit, seen)
        elif commit and not await publisher.changes_anything(
            commit, checkout.forge.get(checkout.base, checkout.start)
        ):
            commit = ""
        notes = (wording.left_out(found.doubts), wording.withheld(clean(patch), from_fork=checkout.untrusted))
        remark = "\n\n".join(filter(None, notes))
        dirty = bool(patch) or not found.whole
        return replace(checkout, stage="collected", unpushed=commit, dirty=dirty, remark=remark)

    async def _propose(self, job: Job, checkout: Checkout, publisher: Publisher) -> Checkout:
        with self._db.read() as connection:
            own = checkouts.newest_pull(connection, job.thread, checkout.branch)
        pull, said, pushed = None, "", checkout.unpushed
        if pushed or (own and checkout.branch in checkout.forge):
            remote = await job.api.pulls.remote(job.repo)
            access = await job.access(remote.clone_url)
            target = Target(
                job.api.pulls, job.repo, access, remote.default_branch, checkout.branch, checkout.base
            )
            tip = await publisher.push(target, pushed) if pushed else checkout.forge[checkout.branch]
            pull, said = await propose(job, checkout, own)
            if pull and (conflicts := await publisher.conflicts(target, tip)):
                said = f"{said} {wording.conflicting(pull.number, checkout.base, conflicts)}".strip()
        remark = f"{said}\n\n{checkout.remark}".strip()
        checkout = replace(checkout, stage="published", unpushed="", remark=remark)
        async with self._db.write() as connection:
            checkouts.put(connection, checkout)
            if pull and pushed:
                _record(connection, job, pull)
                fields = {"subject": job.subject_of(pull), "branch": checkout.branch, "commit": tip}
                audit.record(connection, "changes.pushed", turn=job.turn.id, **fields)
        return checkout

    async def _word(self, job: Job, said: Wording) -> str:
        checkout = self._known(job)
        if checkout.untrusted or not checkout.start:
            return "This turn can have no pull request, so say it in your answer."
        await self._save(replace(checkout, title=clean(said.title), body=clean(said.body), draft=said.draft))
        return "Noted. The pull request gets this text when you finish, once your commits are pushed."

    async def _address(self, job: Job) -> str:
        if (key := (job.event.source, job.login)) not in self._addresses:
            self._addresses[key] = await job.api.pulls.no_reply_address(job.login)
        return self._addresses[key]

    def _source(self, job: Job, workspace: Workspace, checkout: Checkout) -> Source:
        with self._db.read() as connection:
            commands = [
                use.text for use in history.tool_uses_of(connection, job.turn.id) if use.tool == "bash"
            ]
        known = list(checkout.forge.values())
        return Source(workspace, checkout.branch, known, commands, _IN_REVIEW if checkout.reviews else "")

    def _workspace(self, job: Job, workspace: Workspace, checkout: Checkout) -> Workspace:
        return in_checkout(workspace, self._stores.of(job.thread), Author(job.login, checkout.email))

    def _known(self, job: Job) -> Checkout:
        with self._db.read() as connection:
            return checkouts.get(connection, job.thread) or Checkout(job.thread, dirty=self._has_files(job))

    def _has_files(self, job: Job) -> bool:
        """Of a checkout that a restored database does not know."""
        return self._stores.directory_of(job.thread).exists()

    async def _save(self, checkout: Checkout) -> None:
        async with self._db.write() as connection:
            checkouts.put(connection, checkout)


def _record(connection: Connection, job: Job, pull: Pull) -> None:
    own = OwnPull(job.subject_of(pull), job.thread, pull.number, pull.head.ref, pull.base.ref)
    checkouts.set_own_pull(connection, own)
