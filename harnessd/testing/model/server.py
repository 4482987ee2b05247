"""The scripted model as tests hold it."""

import threading
from typing import Self

from harnessd.errors import HarnessError, UsageError
from harnessd.testing.model.director import Director
from harnessd.testing.model.handler import Server
from harnessd.testing.model.request import Request
from harnessd.testing.model.script import Script, ScriptSource, load_script


class ScriptedModel:
    """Serves a script from threads of this process. `keep` bounds the record of requests."""

    def __init__(
        self, script: ScriptSource, listen: str = "127.0.0.1:0", *, key: str = "", keep: int | None = None
    ) -> None:
        self._director = Director(load_script(script), keep)
        host, _, port = listen.rpartition(":")
        if not port.isdecimal() or int(port) > 65535:
            raise UsageError(f"{listen!r} is not an address", "Write HOST:PORT, such as 127.0.0.1:4000")
        host = host or "127.0.0.1"
        try:
            self._server = Server(host.strip("[]"), int(port), self._director, key)
        except OSError as error:
            raise HarnessError(f"Cannot listen on {listen}: {error.strerror}") from None
        self.url = f"http://{host}:{self._server.server_address[1]}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=(60,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.stop()

    @property
    def script(self) -> Script:
        return self._director.script

    @script.setter
    def script(self, source: ScriptSource) -> None:
        """Start over with other replies. Holds close again; recorded requests stay."""
        self._director.start(load_script(source))

    @property
    def requests(self) -> list[Request]:
        return self._director.requests

    def wait_for_request(self, count: int = 1, *, match: str = "", timeout: float = 30) -> Request:
        """Block until `count` requests have `match` in their prompt, and return the last of those."""

        def matching() -> list[Request]:
            return [request for request in self.requests if match.casefold() in request.prompt.casefold()]

        what = f"request {count}" + (f" with {match!r}" if match else "")
        self._director.wait(lambda: len(matching()) >= count, timeout, what)
        return matching()[count - 1]

    def wait_for_hold(self, name: str = "", count: int = 1, *, timeout: float = 30) -> None:
        """Block until `count` streams have reached the hold."""
        self._director.wait(lambda: self._director.held[name] >= count, timeout, f"stream at hold {name!r}")

    def release(self, name: str = "") -> None:
        self._director.release(name)
