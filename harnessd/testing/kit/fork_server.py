"""A process that loads the fake once and forks a fresh one for each request.

Standard input is a Unix socket. Each request on it is a name and a descriptor, the new fake's
lifeline: the fake says "ready" on it, and ends when the other side closes it or dies.
"""

import gc
import os
import shutil
import signal
import socket
import sys
import threading
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path

from harnessd.config import Config
from harnessd.config.fake import TelegramFake
from harnessd.config.values import Address
from harnessd.service import log
from harnessd.service.lifecycle import Service
from harnessd.store.migrate import migrate
from harnessd.telegram_fake import daemon
from harnessd.testing.kit.telegram import FakeTelegram


class _ForkedService(Service):
    def __init__(self, config: Config, lifeline: socket.socket) -> None:
        super().__init__(config, daemon.prepare)
        self._lifeline = lifeline

    def ready(self, status: str) -> None:
        with suppress(OSError):
            self._lifeline.sendall(b"ready")


def _config(directory: Path) -> Config:
    settings = TelegramFake(listen=Address("127.0.0.1:0"))
    return Config(state_dir=directory, runtime_dir=directory, telegram_fake=settings)


def _rehearse(directory: Path, template: Path) -> None:
    """Serve one short conversation here, so that every fork inherits compiled queries and decoders."""
    config = _config(directory)
    directory.mkdir()
    shutil.copy(template, config.database_path)
    ours, theirs = socket.socketpair()
    with ours, theirs:
        service = _ForkedService(config, theirs)
        talker = threading.Thread(target=_converse, args=(config.fake_socket, ours), daemon=True)
        talker.start()
        daemon.run(service)
        talker.join()
        service.finish()


def _converse(socket_path: Path, lifeline: socket.socket) -> None:
    try:
        lifeline.recv(16)
        telegram = FakeTelegram(socket_path)
        telegram.send("/start")
        with closing(HTTPConnection(telegram.url.removeprefix("http://"))) as bot:
            for call in ("getUpdates", "sendMessage?chat_id=1000&text=hi"):
                bot.request("GET", f"/bot{telegram.token}/{call}")
                bot.getresponse().read()
        telegram.expect()
        telegram.messages()
    finally:
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def main(root: Path) -> None:
    log.configure("harnessd-telegram-fake", quiet=True)
    template = root / "empty.db"
    migrate(template)
    _rehearse(root / "rehearsal", template)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    gc.collect()
    gc.freeze()
    # The kernel reaps the fakes.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    requests = socket.socket(fileno=sys.stdin.fileno())
    while True:
        name, descriptors, _, _ = socket.recv_fds(requests, 64, 1)
        if not name:
            break
        with socket.socket(fileno=descriptors[0]) as lifeline:
            if os.fork() == 0:
                requests.close()
                _serve(root / name.decode(), template, lifeline)
    with suppress(ChildProcessError):
        os.wait()  # with SIGCHLD ignored, this lasts until all have ended
    shutil.rmtree(root, ignore_errors=True)


def _serve(directory: Path, template: Path, lifeline: socket.socket) -> None:
    try:
        config = _config(directory)
        shutil.copy(template, config.database_path)
        threading.Thread(target=_end_with, args=(lifeline,), daemon=True).start()
        daemon.run(_ForkedService(config, lifeline))
    except Exception:
        log.exception("the fake failed")
    finally:
        os._exit(1)


def _end_with(lifeline: socket.socket) -> None:
    with suppress(OSError):
        lifeline.recv(1)
    os._exit(0)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
