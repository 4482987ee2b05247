"""Finds turns and events, newest first, by their full-text indexes."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Literal

from msgspec import Struct
from sqlalchemy import Connection, text

from harnessd.errors import HarnessError
from harnessd.store import prepared

Listing = Literal["turns", "events"]
_Conditions = list[tuple[str, list[str]]]
_NARROW_BITS, _WIDE_BITS = 13, 17  # as in the schema's trigger
_FEW = 500  # a word that is in no more rows is looked up among all of them at once
_LONGEST_SUBJECT = 500
_LARGEST_ID = 2**63 - 1
# Splits text as the index does: "acme/site#7" is "acme", "site" and "#7".
_WORD = r"#[^\W_]*|[^\W_]+"
_UNQUOTABLE = '["\0\ud800-\udfff]'
_ISSUE_URL = r"https?://[^/]+(.*?)/(?:issues|pulls?|t/[^/]+)/(\d+)\b.*"


class Search(Struct, frozen=True):
    """An empty field asks for nothing."""

    subject: str = ""  # whole words of the subject or the title
    states: Sequence[str] = ()  # of an event: its actions
    origin: str = ""  # of an event: its source
    before: int | None = None  # an id


class Found(Struct, frozen=True):
    ids: list[int]  # newest first
    next_before: int | None = None  # if it stopped early: the rows below this id are yet to be searched


def find(connection: Connection, listing: Listing, search: Search, limit: int) -> Found:
    """Takes about as long however many rows there are, since it looks for common words in one range of ids only."""
    wanted = _conditions(search)
    last = _LARGEST_ID if search.before is None else search.before - 1
    if not wanted:
        newest = f"SELECT id FROM {listing}_words WHERE id <= :last ORDER BY id DESC LIMIT :most"
        return Found(_ids(connection, newest, last=last, most=limit))
    rowids = f"SELECT rowid FROM {listing}_index"
    (indexed,) = _ids(connection, f"{rowids} ORDER BY rowid DESC LIMIT 1") or [0]
    found = list(islice(_among_recent(connection, listing, wanted, indexed, last), limit))
    last, most = min(last, indexed), limit - len(found)
    if last <= 0 or not most:
        return Found(found)
    matching = f"{rowids} WHERE {listing}_index MATCH :match AND rowid <= :last"
    match = " AND ".join(f"{column}: ({' OR '.join(map(_quoted, phrases))})" for column, phrases in wanted)

    def has_rare_word(phrase: str) -> bool:
        past_few = f"{matching} LIMIT 1 OFFSET {_FEW}"
        words = reversed(re.findall(_WORD, phrase))  # a number comes last
        return any(not _ids(connection, past_few, match=_quoted(word), last=_LARGEST_ID) for word in words)

    if any(all(map(has_rare_word, phrases)) for _, phrases in wanted):
        # FTS5 skips over a common word far more quickly upwards than downwards.
        return Found(found + _ids(connection, matching, match=match, last=last)[::-1][:most])
    ranges, first = _ranges(last, is_wide=search.before is not None)
    newest = f"{matching} ORDER BY rowid DESC LIMIT :most"
    found += _ids(connection, newest, match=f"({ranges}) AND {match}", last=last, most=most)
    has_older = len(found) < limit and _ids(connection, f"{rowids} WHERE rowid < :first LIMIT 1", first=first)
    return Found(found, first if has_older else None)


def _ranges(last: int, is_wide: bool) -> tuple[str, int]:
    """The index's words for the ids up to `last` that one call searches, and the first of those ids."""
    if is_wide:
        return f'"###{last >> _WIDE_BITS}"', last >> _WIDE_BITS << _WIDE_BITS
    below = max(0, (last >> _NARROW_BITS) - 1)  # the newest range may have only just begun
    return f'"##{below}" OR "##{below + 1}"', below << _NARROW_BITS


def _among_recent(
    connection: Connection, listing: Listing, wanted: _Conditions, indexed: int, last: int
) -> Iterator[int]:
    """Those that match, of the rows that are not in the index yet."""
    columns = ", ".join(column for column, _ in wanted)
    query = f"SELECT id, {columns} FROM {listing}_words WHERE id > :indexed AND id <= :last ORDER BY id DESC"
    choices = [[(each, (each.split() or [""])[-1]) for each in map(_words, phrases)] for _, phrases in wanted]
    for row_id, *texts in prepared.execute(connection, query, {"indexed": indexed, "last": last}):
        if all(
            any(word in held.lower() and phrase in _words(held) for phrase, word in phrases)
            for held, phrases in zip(texts, choices, strict=True)
        ):
            yield row_id


def _ids(connection: Connection, query: str, **values: object) -> list[int]:
    return [row_id for (row_id,) in prepared.execute(connection, query, values)]


def compact(connection: Connection, listing: Listing) -> bool:
    """One short step towards dropping the words of deleted rows from the index. False once none is left."""
    changes = text("SELECT total_changes()")
    before = connection.scalar(changes)
    connection.execute(text(f"INSERT INTO {listing}_index ({listing}_index, rank) VALUES ('merge', -200)"))
    return bool(connection.scalar(changes) - before > 1)


def _conditions(search: Search) -> _Conditions:
    """Columns, each with phrases of which it must hold one."""
    if len(search.subject) > _LONGEST_SUBJECT:
        raise HarnessError(f"the subject to search for is over {_LONGEST_SUBJECT} characters")
    terms = [re.sub(_ISSUE_URL, r"\1#\2", term) for term in search.subject.split()]
    wanted = [
        ("words", [term, f"#{term}"] if term.isdigit() else [term])
        for term in terms
        if re.search(_WORD, term)
    ]
    if terms and not wanted:
        raise HarnessError("the subject to search for has no letter or digit")
    wanted += [("state", list(search.states))] if search.states else []
    wanted += [("origin", [search.origin])] if search.origin else []
    return wanted


def _words(phrase: str) -> str:
    """With a space around each word, so that `in` finds only whole ones."""
    return f" {' '.join(re.findall(_WORD, phrase.lower()))} "


def _quoted(phrase: str) -> str:
    """As it was typed, since FTS5 splits and folds some letters otherwise than Python does."""
    return '"' + re.sub(_UNQUOTABLE, " ", phrase).replace("#", " #") + '"'
