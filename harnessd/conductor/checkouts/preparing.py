"""Makes a subject's checkout ready for a turn."""

import asyncio
import time
from dataclasses import replace

from harnessd.agent.workspace import Workspace
from harnessd.conductor.checkouts import wording
from harnessd.conductor.checkouts.git import Author, GitError, Repository
from harnessd.conductor.checkouts.inside import Inside, Layout, TurnSandboxes
from harnessd.conductor.checkouts.job import Job, in_checkout, layout_of, record_pull, with_old_commits
from harnessd.conductor.checkouts.lookups import Lookups
from harnessd.conductor.checkouts.plan import Plan, Planner
from harnessd.conductor.checkouts.stores import Stores
from harnessd.service import log
from harnessd.sources.api.http import ServiceError
from harnessd.store import Database, checkouts
from harnessd.store.checkouts import Checkout


class Preparer:
    def __init__(self, db: Database, stores: Stores, sandboxes: TurnSandboxes) -> None:
        self._sandboxes = sandboxes
        self._db = db
        self._stores = stores
        self._planner = Planner(stores)
        self._addresses: dict[tuple[str, str], str] = {}

    async def prepare(self, job: Job, workspace: Workspace) -> Workspace:
        store = self._stores.of(job.thread)
        async with self._stores.lock(store.path):  # upkeep may be at it
            known = await self._known(job)
            self._stores.make_directories(job.thread)
            author = Author(job.login, await self._address(job))
            workspace = in_checkout(workspace, store, author)
            repository = self._sandboxes.inside(job.turn.id, workspace)
            if known.turn_id == job.turn.id and known.email and known.start and store.exists:
                # The turn resumes, among its own changes.
                await repository.check_out(layout_of(known, store, author), resumes=True)
                files = await Lookups(store).instruction_files(known.forge[known.upstream])
                briefing = known.briefing
            else:
                files, briefing = await self._bring_up_to_date(job, repository, known, author)
        trusted = workspace.trusted and not (await self._known(job)).untrusted
        return replace(workspace, instruction_files=files, briefing=briefing, trusted=trusted)

    async def _bring_up_to_date(
        self, job: Job, repository: Inside, known: Checkout, author: Author
    ) -> tuple[dict[str, bytes], str]:
        """Gives the instruction files and the briefing."""
        store = self._stores.of(job.thread)
        known = await with_old_commits(known, store)
        likely, lookups = _likely(job, known, store, author), Lookups(store)
        async with repository.starting(likely), lookups.ahead(likely):
            plan = await self._plan(job, known)
        if plan is None:
            await self._save(
                replace(known, turn_id=job.turn.id, stage="published", remark=wording.NO_REPOSITORY)
            )
            return {}, ""
        resumes = known.turn_id == job.turn.id
        previous = known.start and await store.commit_of(known.start) if known.dirty else ""
        checkout = _begun(job, plan, known, author)
        if resumes and previous:  # its store was deleted, or it began before checkouts had a .git
            checkout = replace(checkout, start=previous, branch=known.branch)
        layout = replace(
            layout_of(checkout, store, author),
            diff=plan.theirs is not None,
            previous=previous,
            old_branch=known.branch,
            last_turn=known.turn_id,
            dirty=known.dirty,
            dropped="" if plan.carried else known.unpushed and await store.commit_of(known.unpushed),
        )
        left_at = known.unpushed or known.forge.get(known.branch) or known.start
        checking_out = asyncio.ensure_future(repository.check_out(layout, resumes=resumes))
        try:
            files, briefing = await asyncio.gather(
                lookups.instruction_files(plan.forge[plan.upstream]),
                wording.briefing(plan, store, lookups, job.withheld, left_at),
            )
            briefing += wording.kept_work(await checking_out)
        finally:
            checking_out.cancel()
            await asyncio.gather(checking_out, return_exceptions=True)
        async with self._db.write() as connection:
            checkouts.put(connection, replace(checkout, briefing=briefing))
            if plan.own and not checkouts.own_pull(connection, job.subject_of(plan.own)):
                record_pull(connection, job, plan.own)
        return files, briefing

    async def _plan(self, job: Job, known: Checkout) -> Plan | None:
        with self._db.read() as connection:
            recorded = checkouts.newest_pull(connection, job.thread)
        try:
            return await self._planner.plan(job, known, recorded)
        except (GitError, ServiceError) as error:
            missing = error.missing if isinstance(error, GitError) else error.status == 404
            if known.start or not missing:
                raise
            log.warning(f"working without a checkout: {error}", turn=job.turn.id, event=job.turn.event_id)
            return None

    async def _known(self, job: Job) -> Checkout:
        with self._db.read() as connection:
            known = checkouts.get(connection, job.thread)
        if known is None:
            # Recorded first, so that even a failed fetch is cleared away with its subject.
            await self._save(known := Checkout(job.thread, used_at=time.time()))
        return known

    async def _address(self, job: Job) -> str:
        if (key := (job.event.source, job.login)) not in self._addresses:
            self._addresses[key] = await job.api.pulls.no_reply_address(job.login)
        return self._addresses[key]

    async def _save(self, checkout: Checkout) -> None:
        async with self._db.write() as connection:
            checkouts.put(connection, checkout)


def _likely(job: Job, known: Checkout, store: Repository, author: Author) -> Layout | None:
    """The layout if nothing has moved since the last turn pushed all its work."""
    if known.dirty or known.unpushed or known.branch not in known.forge or not store.exists:
        return None
    return replace(
        layout_of(known, store, author), turn=job.turn.id, start=known.forge[known.branch], previous=""
    )


def _begun(job: Job, plan: Plan, known: Checkout, author: Author) -> Checkout:
    checkout = Checkout(
        job.thread,
        job.turn.id,
        start=plan.start,
        branch=plan.branch,
        base=plan.base,
        upstream=plan.upstream,
        forge=plan.forge,
        untrusted=plan.untrusted,
        reviews=plan.theirs is not None and job.event.verb not in ("commented", "reviewed"),
        email=author.email,
        dirty=True,
        used_at=time.time(),
    )
    if plan.carried:
        return replace(checkout, unpushed=plan.start, title=known.title, body=known.body, draft=known.draft)
    return checkout
