"""Seeded inputs: nothing crashes, results are sound, and cost grows in step with size."""

import itertools
import random
import time
from contextlib import suppress

import msgspec
import pytest

from harnessd.telegram_fake.markup import MarkupError, format_text, utf16_length
from harnessd.telegram_fake.markup.pipeline import MAX_SOURCE_BYTES

TEXT = [*"a1 \n\r\t\0é😀\u200e\ud800.:/@#$?-()\\", "a.com", "http://", "tg://", "/go", "9" * 30]
PIECES = {
    "": TEXT,
    "HTML": [
        *TEXT,
        *["<b>", "<i>", "<a>", "<a href=a.b>", "<pre>", "<code>", "<blockquote>", "<tg-time unix=1>"],
        *["</>"] * 8,
        *["<", ">", "<a ", '="', "&#", "&amp", "&#xd800;"],
    ],
    "Markdown": [*TEXT, *"*_`[]", "```", "]("],
    "MarkdownV2": [*"a \n\r\0é😀\\*_~`[]>", "__", "||", "```", "](", ")", "![", "\n>", "a\\.com", "/go"],
}
TYPES = ["bold", "italic", "code", "pre", "blockquote", "text_link", "text_mention", "date_time", "x", 1]


def assert_sound(result):
    size = utf16_length(result.text)
    ranges = [(entity.offset, entity.offset + entity.length) for entity in result.entities]
    assert all(0 <= start < end <= size for start, end in ranges)
    for (start, end), (later_start, later_end) in itertools.combinations(ranges, 2):
        assert start <= later_start and (later_end <= end or later_start >= end), "entities must nest"
    assert msgspec.json.encode(result)


@pytest.mark.parametrize("mode", PIECES)
def test_any_text_is_refused_or_gives_nested_entities_within_it(mode):
    chance, accepted = random.Random(mode), 0
    for _ in range(8000):
        source = "".join(chance.choices(PIECES[mode], k=chance.randint(1, 10)))
        with suppress(MarkupError):
            assert_sound(format_text(source, mode))
            accepted += 1
    assert accepted > 300


def test_any_entities_are_refused_or_normalised_once_and_for_all():
    chance, accepted = random.Random(1), 0
    for _ in range(4000):
        text = "".join(chance.choices("abc \r😀", k=8)) + "z"
        entities = [
            {"type": chance.choice(TYPES), "offset": chance.randint(0, 6), "length": chance.randint(0, 5)}
            | {"url": "a.b", "user": {"id": 1}, "unix_time": chance.choice([1, 1, 1, None, "x", 2**70])}
            for _ in range(chance.randint(1, 5))
        ]
        try:
            result = format_text(text, "", entities)
        except MarkupError:
            continue
        assert_sound(result)
        assert format_text(result.text, "", msgspec.to_builtins(result.entities)) == result
        accepted += 1
    assert accepted > 300


def growth(mode, head, opener, closer):
    """How many times longer an input of the largest size takes than one a sixteenth of it."""

    def seconds(size):
        count = (size - len(head)) // len((opener + closer).encode(errors="replace"))
        count -= count % 12  # so that markers pair up alike at both sizes
        source = head + opener * count + closer * count
        started = time.thread_time()
        with suppress(MarkupError):
            format_text(source, mode)
        return time.thread_time() - started

    return seconds(MAX_SOURCE_BYTES) / seconds(MAX_SOURCE_BYTES // 16)


def assert_linear(*shape):
    # Linear growth gives 16 and quadratic 256. The retries absorb a busy machine.
    assert any(growth(*shape) < 64 for _ in range(5)), shape


@pytest.mark.parametrize(
    "shape",
    [
        ("", "a.b/", ".?", ""),
        ("", "", "a.", ""),
        ("", "", "a@", ".b"),
        ("", "", "/a.b:", ""),
        ("", "", "tg://a?", "."),
        ("", "#", "é", ""),
        ("HTML", "", "<a>a.b/", "</a>"),
        ("HTML", "", "<b><i>😀\r", "</i></b>"),
        ("HTML", "<a", " b", ""),
        ("HTML", "", "<code>a</code><b>/go </b>", ""),
        ("Markdown", "", "[a.b]é", ""),
        ("MarkdownV2", "", "[a\\.b/", "]"),
        ("MarkdownV2", "", ">a\n", ""),
        ("MarkdownV2", "", "\\\\", "\\\n"),
    ],
    ids=repr,
)
def test_cost_is_linear_on_awkward_shapes(shape):
    assert_linear(*shape)


@pytest.mark.parametrize("mode", PIECES)
def test_cost_is_linear_on_random_repeats(mode):
    chance = random.Random(mode)
    for _ in range(40):
        head, opener, closer = (
            "".join(chance.choices(PIECES[mode], k=chance.randint(n, 3))) for n in (0, 1, 0)
        )
        assert_linear(mode, head, opener, closer)
