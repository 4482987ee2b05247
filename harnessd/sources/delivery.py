"""A webhook request, and what the services share in checking and reading one."""

import binascii
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from functools import cache
from typing import Annotated, Any, TypeVar

import msgspec

T = TypeVar("T")
Id = Annotated[int, msgspec.Meta(ge=0, le=2**53)]
_LONGEST_NAME = 200
_any_object = msgspec.json.Decoder(dict[str, msgspec.Raw])


class Unreadable(Exception):
    """A verified payload that makes no sense. The message quotes none of it."""


class Delivery:
    __slots__ = ("_environ", "body")

    def __init__(self, environ: Mapping[str, Any], body: bytes) -> None:
        self._environ = environ
        self.body = body

    def header(self, name: str) -> str | None:
        return self._environ.get(_environ_key(name))

    def name_in(self, header: str) -> str:
        """An event's name or id. No signature covers headers, so their length is not trusted."""
        return (self.header(header) or "")[:_LONGEST_NAME]

    def query_values(self, name: str) -> list[str]:
        pairs = (pair.partition("=") for pair in self._environ.get("QUERY_STRING", "").split("&"))
        return [unquote(value.encode("latin-1")).decode("latin-1") for key, _, value in pairs if key == name]

    def form_payload(self) -> bytes:
        """The JSON, whether it came bare or as the form field `payload`."""
        if not self.body.startswith(b"payload="):
            return self.body
        return unquote(self.body[8:].partition(b"&")[0].replace(b"+", b" "))


def proven(checks: list[bool]) -> bool:
    """Some credential was presented, and none was wrong."""
    return bool(checks) and all(checks)


def decode(decoder: msgspec.json.Decoder[T], payload: bytes) -> T:
    try:
        return decoder.decode(payload)
    except msgspec.ValidationError as error:
        _, _, place = str(error).rpartition(" - at ")
        raise Unreadable(
            f"unexpected shape at {place}" if place.startswith("`$") else "unexpected shape"
        ) from None
    except (ValueError, RecursionError):
        raise Unreadable("not JSON") from None


def decode_unknown(decoder: msgspec.json.Decoder[T], payload: bytes) -> T:
    """Read an unknown kind of event. It may use familiar keys in new ways, and those are left out."""
    try:
        return decode(decoder, payload)
    except Unreadable:
        found, readable = decode(_any_object, payload), {}
    for name in found.keys() & getattr(decoder.type, "__struct_fields__", ()):
        with suppress(Unreadable):
            decode(decoder, msgspec.json.encode({name: found[name]}))
            readable[name] = found[name]
    return decoder.decode(msgspec.json.encode(readable))


def seconds(time: str | None) -> float | None:
    """A provider's timestamp as Unix time. Gitea sends 1970 for "just now"."""
    try:
        value = datetime.fromisoformat(time or "").timestamp()
    except (ValueError, OverflowError):
        return None
    return value if value > 0 else None


def unquote(quoted: bytes) -> bytes:
    # This runs before verification. Quoted-printable is percent-encoding with another escape, and its
    # decoder is in C; urllib's would spend an object on each escape of a stranger's megabyte.
    return binascii.a2b_qp(quoted.replace(b"=", b"=3D").replace(b"%", b"="))


@cache
def _environ_key(header: str) -> str:
    return "HTTP_" + header.upper().replace("-", "_")
