"""Fresh fakes, each a process with its own port and state, in milliseconds."""

import shutil
import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, Self

from harnessd import places
from harnessd.service.process import DaemonProcess
from harnessd.testing.forks import ForkServer
from harnessd.testing.kit.telegram import FakeTelegram


class _Fake(NamedTuple):
    directory: Path
    daemon: DaemonProcess

    def remove(self) -> None:
        self.daemon.stop(signal.SIGKILL)
        shutil.rmtree(self.directory, ignore_errors=True)


class FakeFactory:
    """Use as a context manager, and call `fake` for each test. No config is read, and nothing is left."""

    def __init__(self) -> None:
        self.forks = ForkServer()
        self._config_path = self.forks.scratch / "fake.toml"
        self._config_path.write_text('telegram_fake.listen = "127.0.0.1:0"\n')
        self._spare = self._launch()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self.forks:
            self._spare.remove()

    @contextmanager
    def fake(self) -> Iterator[FakeTelegram]:
        # The next one starts while this one is in use.
        fake, self._spare = self._spare, self._launch()
        try:
            fake.daemon.wait_ready()
            with FakeTelegram(fake.directory / places.FAKE_SOCKET) as telegram:
                yield telegram
        finally:
            fake.remove()

    def _launch(self) -> _Fake:
        directory = Path(tempfile.mkdtemp(prefix="", dir=self.forks.scratch))
        environment = self.forks.environment | {
            "HARNESSD_CONFIG": str(self._config_path),
            "HARNESSD_STATE_DIR": str(directory),
            "HARNESSD_RUNTIME_DIR": str(directory),
        }
        self.forks.create_database(directory / "harnessd.db")
        return _Fake(directory, self.forks.launch("telegram-fake", environment, directory / "log"))
