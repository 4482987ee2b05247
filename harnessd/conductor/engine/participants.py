"""Who did something. Ids are self-asserted, so they are untrusted text."""

from dataclasses import dataclass
from typing import TypedDict


class _AuditFields(TypedDict):
    participant: str
    uid: int | None


@dataclass(frozen=True)
class Actor:
    participant: str
    uid: int | None = None  # of the caller, on the control socket

    @property
    def fields(self) -> _AuditFields:
        return {"participant": self.participant, "uid": self.uid}


HARNESS = Actor("harnessd")
