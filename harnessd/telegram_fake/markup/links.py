"""Which link targets Telegram accepts, and the form in which it stores them."""

import re
from typing import NamedTuple

from .scalars import SPACES, ascii_lower, date_format, exact_integer, is_unicode

MAX_USER_ID = 2**40 - 1

# A web link that no check would refuse or change, as most are.
is_normal_link = re.compile(r"https?://[a-z0-9-]+\.[a-z0-9.-]+/[!-~]*").fullmatch
_URL_PARTS = re.compile(r"(?:([^:/?#@\[\]]*)://)?([^/?#]*)(.*)", re.DOTALL)
_APP_SCHEME = re.compile(r"(tg|ton|tonsite):(?://)?", re.IGNORECASE | re.ASCII)
_APP_HOST = re.compile(r"[a-z0-9_-]*")
_SITE_HOST = re.compile(r"[a-z0-9_.-]*")
_APP_QUERY = re.compile(r"tg:(?://)?([a-z]+)/?\?([^#]*)", re.IGNORECASE | re.ASCII)
# The first character that a host or a user name may not hold. Anything outside ASCII passes.
_FORBIDDEN = r"""%(?![0-9a-fA-F]{2})|[\0- "#/<>?@\[\\\]^`{|}\x7f]"""
_FORBIDDEN_IN = {"userinfo": re.compile(_FORBIDDEN), "host": re.compile(_FORBIDDEN + "|:")}
_PERCENT_ENCODED = {code: f"%{code:02X}" for code in range(0x21)}


class InvalidLink(ValueError):
    """A URL that Telegram refuses. The message is Telegram's."""


class HttpUrl(NamedTuple):
    scheme: str
    userinfo: str
    host: str
    port: int  # 0 when the URL names none
    path: str  # with the query and the fragment

    def __str__(self) -> str:
        userinfo = f"{self.userinfo}@" if self.userinfo else ""
        port = f":{self.port}" if self.port else ""
        return f"{self.scheme}://{userinfo}{self.host}{port}{self.path}"


def parse_http_url(url: str, default_scheme: str = "http") -> HttpUrl:
    parts = _URL_PARTS.match(url)
    assert parts
    scheme = default_scheme if parts[1] is None else ascii_lower(parts[1])
    if scheme not in ("http", "https"):
        raise InvalidLink("Unsupported URL protocol")
    authority, port = _split_port(parts[2])
    userinfo, _, host = authority.rpartition("@")
    _check_authority(userinfo, host)
    path = parts[3].rstrip(SPACES).translate(_PERCENT_ENCODED)
    return HttpUrl(scheme, userinfo, ascii_lower(host), port, path if path[:1] == "/" else f"/{path}")


def _split_port(authority: str) -> tuple[str, int]:
    rest, _, digits = authority.rpartition(":")
    if not rest or "]" in digits or "@" in digits:
        return authority, 0
    port = exact_integer(digits.lstrip("0"), 32)
    if port is None or not 0 < port <= 65535:
        raise InvalidLink("Wrong port number specified in the URL")
    return rest, port


def _check_authority(userinfo: str, host: str) -> None:
    if not host:
        raise InvalidLink("URL host is empty")
    if host == ".":
        raise InvalidLink("Host is invalid")
    if host[0] == "[" and host[-1] == "]":
        _check_ipv6(host[1:-1])
        return
    for name, part in (("host", host), ("userinfo", userinfo)):
        if found := _FORBIDDEN_IN[name].search(part):
            fault = "Wrong percent-encoded symbol" if found[0] == "%" else "Disallowed character"
            raise InvalidLink(f"{fault} in URL {name}")


def _check_ipv6(address: str) -> None:
    import socket  # rarely needed, and slow to import

    try:
        socket.inet_pton(socket.AF_INET6, address)
    except (OSError, ValueError):
        raise InvalidLink("Wrong IPv6 address specified in the URL") from None


def check_link(url: str, *, http_only: bool = False, https_only: bool = False) -> str:
    """The URL as Telegram stores it for a link or a button."""
    if not https_only and is_normal_link(url):
        return url
    try:
        return _normalise(url, http_only, https_only)
    except InvalidLink as error:
        shown = f" '{url}'" if is_unicode(url) else ""
        raise InvalidLink(f"URL{shown} is invalid: {error}") from None


def _normalise(url: str, http_only: bool, https_only: bool) -> str:
    app = _APP_SCHEME.match(url)
    rest = url[app.end() :] if app else url
    parsed = parse_http_url(rest)
    if https_only and (app or parsed.scheme != "https"):
        raise InvalidLink("Only HTTPS links are allowed")
    if app and http_only:
        raise InvalidLink("Only HTTP links are allowed")
    if app:
        return _app_link(app[1].lower(), rest, parsed)
    if "." not in parsed.host and parsed.host[0] != "[":
        raise InvalidLink("Wrong HTTP URL")
    return str(parsed)


def _app_link(scheme: str, rest: str, parsed: HttpUrl) -> str:
    has_second_scheme = ascii_lower(rest[:8]).startswith(("http://", "https://"))
    if has_second_scheme or parsed.userinfo or parsed.port or parsed.host[0] == "[":
        raise InvalidLink("Wrong tg URL" if scheme == "tg" else "Wrong ton URL")
    if not (_SITE_HOST if scheme == "tonsite" else _APP_HOST).fullmatch(parsed.host):
        raise InvalidLink("Unallowed characters in URL host")
    path = parsed.path[1:] if parsed.path.startswith("/?") else parsed.path
    return f"{scheme}://{parsed.host}{path}"


def _app_arguments(url: str, host: str, name: str) -> list[str]:
    """Every value of one argument of a tg://HOST?... link."""
    match = _APP_QUERY.match(url)
    if not match or match[1].lower() != host:
        return []
    pairs = (pair.partition("=") for pair in match[2].split("&"))
    return [value for key, _, value in pairs if key == name]


def linked_user_id(url: str) -> int | None:
    """The user that a tg://user?id=N link names."""
    if not _APP_QUERY.match(url):
        return None
    ids = _app_arguments(ascii_lower(url), "user", "id")
    user_id = exact_integer(ids[0], 64) if ids else None
    return user_id if user_id and 0 < user_id <= MAX_USER_ID else None


def linked_emoji_id(url: str) -> str | None:
    """The custom emoji that a tg://emoji?id=N link names."""
    ids = _app_arguments(url, "emoji", "id")
    return ids[0] if ids and exact_integer(ids[0], 64) else None


def linked_time(url: str) -> tuple[int, str] | None:
    """The time and the format that a tg://time?unix=N&format=F link names."""
    times = [exact_integer(value, 32) or 0 for value in _app_arguments(url, "time", "unix")]
    letters = date_format(["", *_app_arguments(url, "time", "format")][-1])
    if not times or min(times) <= 0 or letters is None:
        return None
    return times[-1], letters
