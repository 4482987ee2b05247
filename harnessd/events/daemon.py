"""Starts and stops the receiver."""

import gc
from contextlib import closing, suppress

from harnessd.config import Config
from harnessd.errors import ConfigError, HarnessError
from harnessd.events.app import create_app
from harnessd.events.inbox import Inbox
from harnessd.events.server import Server
from harnessd.events.wake import Waker
from harnessd.service import log
from harnessd.service.lifecycle import Service
from harnessd.service.sockets import Listeners
from harnessd.store import open_database, receiver_start
from harnessd.store.event_batch import EventBatch
from harnessd.store.migrate import migrate_elsewhere

# More than a usual batch holds at once, so that no collection walks objects that are about to be freed.
_OBJECTS_PER_COLLECTION = 2000

_has_started = False


def prepare(config: Config) -> tuple[dict[str, str], list[ConfigError]]:
    """The webhook secrets by source, and why any others cannot be had. There must be at least one."""
    secrets, problems = {}, []
    for name, source in config.events.sources().items():
        try:
            if source.secret:
                secrets[name] = source.secret.resolve()
        except ConfigError as problem:
            problems.append(problem)
    if not secrets:
        # A reload that is refused changes nothing, and neither does a second receiver that is started by hand.
        if not _has_started and _can_listen(config):
            receiver_start.record(config.state_dir, problems)
        mend = 'Set one, such as secret = "env:GITEA_WEBHOOK_SECRET" under [events.gitea]'
        raise problems[0] if problems else ConfigError("no webhook secret is configured", mend)
    return secrets, problems


def run(service: Service) -> None:
    global _has_started
    config = service.config
    secrets, problems = prepare(config)
    _has_started = True
    for problem in problems:
        log.error(f"this source is refused with 401: {problem}")
    migrate_elsewhere(config.database_path)
    database = open_database(config.database_path)
    with closing(EventBatch(database)) as batch, closing(Waker(config.conductor_socket)) as waker:
        inbox = Inbox(batch, config, waker.wake)
        sockets = service.listen("http", config.events.listen)
        receiver_start.record(config.state_dir, problems)
        server = Server(
            create_app(config.events, secrets, inbox), inbox, sockets, config.events.max_body_bytes
        )
        gc.freeze()  # or each full collection would walk all that is imported
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
        _keep_freed_memory()
        service.ready(f"receiving {', '.join(secrets)} on port {sockets[0].getsockname()[1]}")
        server.serve(service)


def _can_listen(config: Config) -> bool:
    with suppress(HarnessError):
        for listener in Listeners().get("http", config.events.listen):
            listener.close()
        return True
    return False


def _keep_freed_memory() -> None:
    """By default glibc hands a large delivery's buffers back to the kernel, and faults them in again for the next.

    It keeps up to twice the size of the largest mapped block that was ever freed (mallopt(3)), so one such block is
    made and freed here. Its pages are never touched, and so cost no memory.
    """
    bytes(4 * 1024 * 1024)
