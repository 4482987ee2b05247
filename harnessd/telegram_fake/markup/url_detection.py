"""URLs and email addresses in plain text.

A candidate grows outwards from a dot: host, then port and path to the right, then user and
scheme to the left. Only then is it judged.
"""

import re
from collections.abc import Iterator

from .characters import is_word_character
from .entity import utf8_length
from .scalars import ascii_lower
from .top_level_domains import TOP_LEVEL_DOMAINS

# Start and end in code points, and the entity type.
Span = tuple[int, int, str]

# Spaces and general punctuation end a URL, except for joiners and dashes.
_SEPARATORS = " \xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000"
_BREAKS = f"{_SEPARATORS}\u200b\u200e\u200f\u2016-\u206f"
_NEVER_IN_HOST = rf"\0-,/:-?\[-^`{{-}}\x7f-\xbf{_BREAKS}"
_NEVER_IN_PATH = f'\n<>"«»{_BREAKS}'
_NEVER_LAST = ".:;,('?!`"

_DOT = re.compile(r"\.[^ \n]")
_HOST = re.compile(f"[^{_NEVER_IN_HOST}@]*")
_USER_AND_HOST = re.compile(f"[^{_NEVER_IN_HOST}]*")
_USER = re.compile(rf"[^{_NEVER_IN_PATH}/\[\]{{}}()'`@]*")
_SCHEME = re.compile(rf"[^\0-*,./:-@\[-`{{-\x7f{_SEPARATORS}]*")
_PORT = re.compile(r":0*+([1-9][0-9]{0,4})(?![0-9])")
_PATH = re.compile(f"[^{_NEVER_IN_PATH}]*")
_DOTS = re.compile(r"\.*")
_APP_LINK = re.compile(
    r"://(?:(?<=tg://)|(?<=ton://)|(?<=tonsite://))[a-z0-9_-]{1,253}", re.IGNORECASE | re.ASCII
)

_EMAIL = re.compile(
    r"(?:[\w-]{0,26}+[.+]){0,10}[\w-]{1,35}+@(?:(?![_-])[\w-]{1,30}+(?<![_-])\.){1,6}[a-zA-Z]{2,8}", re.ASCII
)
_PARTS = re.compile(r"((?:https?|ftp|tonsite)://)?([^/?#]*)(.*)", re.IGNORECASE | re.ASCII | re.DOTALL)
_OCTET = r"(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_IPV4 = re.compile(rf"{_OCTET}(?:\.{_OCTET}){{3}}")
_PUNYCODE = re.compile(r"xn--[a-zA-Z0-9]{2,}")
_BRACKET = re.compile(r"[()\[\]{}]")
_OPENING_BRACKETS = {")": "(", "]": "[", "}": "{"}


def find_app_links(text: str) -> Iterator[Span]:
    scanner, index = _Scanner(text), 0
    while match := _APP_LINK.search(text, index):
        index = scanner.path_end(match.end())
        # Telegram marks only the last three letters of the scheme, even of "tonsite".
        is_tg = text[match.start() - 1] in "gG"
        yield match.start() - (2 if is_tg else 3), index, "url"


def find_urls(text: str) -> Iterator[Span]:
    if not _DOT.search(text):
        return
    for start, end in _Scanner(text).candidates():
        candidate = text[start:end]
        if "@" in candidate and _EMAIL.fullmatch(address := candidate.removeprefix("mailto:")):
            yield end - len(address), end, "email"
        elif length := _url_length(candidate):
            yield start, start + length, "url"


class _Scanner:
    __slots__ = ("backwards", "floor", "path_run_end", "path_trimmed_end", "text")

    def __init__(self, text: str) -> None:
        self.text = text
        self.backwards = text[::-1]
        self.floor = 0  # the next URL cannot start before this index
        self.path_run_end = self.path_trimmed_end = 0

    def candidates(self) -> Iterator[tuple[int, int]]:
        text = self.text
        while found := _DOT.search(text, self.floor):
            dot = found.start()
            host_end = self._forward(_USER_AND_HOST, dot)
            end = self.path_end(self._port_end(host_end))
            while end > dot + 1 and text[end - 1] == ".":
                end -= 1
            start = self._start(dot, has_user=text.find("@", dot, host_end) >= 0)
            if start is None:
                self.floor = text.rindex(".", dot, end) + 1
                continue
            if end > dot + 1:
                yield start, end
            self.floor = self._forward(_DOTS, end)

    def _forward(self, run: re.Pattern[str], index: int) -> int:
        match = run.match(self.text, index)
        assert match
        return match.end()

    def _back(self, run: re.Pattern[str], index: int) -> int:
        size = len(self.text)
        match = run.match(self.backwards, size - index, size - self.floor)
        assert match
        return size - match.end()

    def _port_end(self, index: int) -> int:
        port = _PORT.match(self.text, index)
        return port.end() if port and int(port[1]) <= 65535 else index

    def path_end(self, index: int) -> int:
        if not self.text.startswith(("/", "?", "#"), index):
            return index
        # Remembered, or a long run of punctuation would be read again for each dot in it.
        if index >= self.path_run_end:
            self.path_run_end = self._forward(_PATH, index)
            self.path_trimmed_end = index + len(self.text[index : self.path_run_end].rstrip(_NEVER_LAST))
        if self.path_trimmed_end > index + 1:
            return self.path_trimmed_end
        return index + 1 if self.text[index] == "/" else index

    def _start(self, dot: int, has_user: bool) -> int | None:
        """Where the candidate starts, or None if what precedes it rules it out."""
        text = self.text
        start = self._back(_HOST, dot)
        if has_user:
            start = self._back(_USER, start)
        if text.endswith("@", self.floor, start):
            at_sign = start - 1
            start = self._back(_USER, at_sign)
            if has_user or start == at_sign:
                return None
        if start == self.floor:
            return start
        if text.endswith("://", self.floor, start):
            return self._scheme_start(start - 3)
        return None if text[start - 1] in "/#@" or is_word_character(text[start - 1]) else start

    def _scheme_start(self, colon: int) -> int | None:
        written = ascii_lower(self.text[self._back(_SCHEME, colon) : colon])
        if written in ("shttp", "tftp", "sftp"):
            return None
        schemes = ("http", "https", "ftp", "tonsite")
        return next((colon - len(scheme) for scheme in schemes if written.endswith(scheme)), None)


def _url_length(candidate: str) -> int:
    """How much of the candidate is a URL; 0 for none."""
    parts = _PARTS.match(candidate)
    assert parts
    scheme, authority, path = parts.groups()
    host = authority.split("@", 1)[-1].rsplit(":", 1)[0]
    if not _is_host(host, has_scheme=bool(scheme)):
        return 0
    return len(candidate) - len(path) + len(_balanced(path).rstrip(_NEVER_LAST))


def _balanced(path: str) -> str:
    """The path up to the first bracket that closes nothing."""
    depths = dict.fromkeys("([{", 0)
    for bracket in _BRACKET.finditer(path):
        opening = _OPENING_BRACKETS.get(bracket[0])
        if opening and not depths[opening]:
            return path[: bracket.start()]
        depths[opening or bracket[0]] += -1 if opening else 1
    return path


def _is_host(host: str, has_scheme: bool) -> bool:
    labels = host.split(".")
    if not host.strip("0123456789."):
        return bool(_IPV4.fullmatch(host))
    if len(labels) < 2 or "_" in labels[-2] or not _is_ending(labels[-1], has_scheme):
        return False
    if ascii_lower(host) == "teiegram.org":  # a known lookalike
        return False
    return all(0 < utf8_length(label) < 64 and label[-1] != "-" for label in labels)


def _is_ending(label: str, has_scheme: bool) -> bool:
    if label.startswith("xn--"):
        return bool(_PUNYCODE.fullmatch(label))
    if len(label) < 2 or "_" in label or "-" in label:
        return False
    if has_scheme:
        return True
    # "done.It" is two sentences, but "EXAMPLE.COM" is a host.
    lowered = label.replace("İ", "i").lower()  # Python would give İ two characters
    return lowered in TOP_LEVEL_DOMAINS and (lowered == label or lowered[1:] != label[1:])
