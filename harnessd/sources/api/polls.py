"""What keeps a poll going, and cheap, while a repository or an issue cannot be read."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from harnessd.sources.api.http import Http, ServiceError

# A change may be committed a while after the time that it bears.
OVERLAP_SECONDS = 30


class DeferredErrors:
    """Lets work go on past a repository or an issue that cannot be read, and fail only at its end."""

    def __init__(self) -> None:
        self._first: ServiceError | None = None

    @contextmanager
    def deferred(self) -> Iterator[None]:
        try:
            yield
        except ServiceError as error:
            if not error.is_local:
                raise
            self._first = self._first or error

    def raise_first(self) -> None:
        if self._first:
            raise self._first


class ReadIssues:
    """Issues that were read well after their last change.

    A failed poll leaves the cursor where it is, so every poll would otherwise read all that has changed since.
    """

    def __init__(self, http: Http) -> None:
        self._http = http
        self._updated_at: dict[str, float] = {}
        self._horizon = 0.0

    def begin_poll(self, since: float) -> None:
        self._updated_at = {name: at for name, at in self._updated_at.items() if at >= since}
        self._horizon = time.time() + self._http.clock_offset - OVERLAP_SECONDS

    def has(self, name: str, updated_at: float | None) -> bool:
        return updated_at is not None and self._updated_at.get(name) == updated_at

    def note(self, name: str, updated_at: float | None) -> None:
        """Call once the issue's events are stored."""
        if updated_at is not None and updated_at < self._horizon:
            self._updated_at[name] = updated_at
