"""Replies as blocks and trees, and the merging of frames."""

import asyncio
import json
import random

import pytest

from harnessd.frontend.extension import LiveTexts
from harnessd.frontend.frames import frames
from harnessd.tui.drawing import DARK, Canvas, EntryView
from harnessd.web.trees import LiveTrees, tree

PIECES = [
    *(
        "\n",
        "\n",
        "\n\n",
        "\n\n",
        "\r\n",
        "    ",
        "  ",
        "word ",
        "# ",
        "- ",
        "1. ",
        "> ",
        "```",
        "~~~",
        "===",
        "---",
    ),
    *(
        "*",
        "**",
        "`",
        "| a | b |\n",
        "|---|---|\n",
        "[x]",
        "[x]: http://example.org\n",
        "<b>",
        "\x1b[2J",
        "&#27;",
    ),
    *(
        "[![i](http://example.org/i)](http://example.org)",
        "[a](javascript:1)",
        "&#x202e;",
        "🙂",
        "\u2028",
        "\x0c",
    ),
]


def reply(text, state="live", **more):
    return {
        "id": 1,
        "kind": "reply",
        "state": state,
        "turn_id": 1,
        "text": text,
        "activity": "",
        "tools": [],
    } | more


@pytest.mark.parametrize("seed", range(4))
def test_a_reply_that_comes_in_pieces_ends_as_if_it_had_come_whole(seed):
    chance, canvas = random.Random(seed), Canvas(40, DARK)
    for _ in range(40):
        text = "".join(chance.choices(PIECES, k=30))
        trees, blocks, view = LiveTrees(), [], EntryView(reply(""))
        sender, receiver = LiveTexts(), LiveTexts()
        for end in [*sorted(chance.sample(range(len(text)), 12)), len(text)]:
            entry = reply(text[:end])
            assert receiver.restore(sender.shorten(entry))["text"] == text[:end]
            rendered = trees.render(entry)
            blocks[rendered["kept"] :] = rendered["blocks"]
            assert blocks == tree(text[:end]), text[:end]
            view.update(entry)
            lines = [line.text for line in view.lines(canvas)]
        assert lines == [line.text for line in EntryView(reply(text)).lines(canvas)]
        assert "".join(lines).isprintable(), text


def test_html_odd_links_and_images_stay_text():
    for text in (
        "<img src=x onerror=alert(1)>",
        "[a](javascript:alert(1))",
        "[a](JaVa&#115;cript:alert(1))",
        "[a](data:text/html,x)",
        "<file:///etc/passwd>",
        "[a](/api/conductor/Say)",
    ):
        ((tag, _, *children),) = tree(text)
        assert tag == "p"
        assert all(isinstance(child, str) for child in children)
    assert tree("![cat](https://example.org/c)") == [
        ["p", {}, ["a", {"href": "https://example.org/c"}, "🖼 cat"]]
    ]


@pytest.mark.parametrize(
    "text",
    [
        ">" * 300 + " deep",
        "- " * 300 + "deep",
        "*a **a " * 600 + "deep" + " a** a*" * 600,
        "[" * 3000 + "deep",
    ],
    ids=len,
)
def test_deep_nesting_is_shown_and_loses_no_text(text):
    assert "deep" in json.dumps(tree(text))
    assert "deep" in "".join(
        line.text.strip() for line in EntryView(reply(text, "final")).lines(Canvas(60, DARK))
    )


@pytest.mark.parametrize(
    "text",
    ["a " * 100_001, "[" * 5000, "\n\na" * 5000, "|a" * 300 + "\n" + "|-" * 300 + "\na" * 300],
    ids=len,
)
def test_a_reply_that_would_take_long_to_parse_is_shown_as_it_is(text):
    assert tree(text) == [["pre", {}, text]]


@pytest.mark.asyncio
async def test_a_slow_screen_gets_the_latest_of_each_entry_and_then_the_error():
    call = {"turn": 1, "tool": "bash", "text": "ls", "state": "done"}

    async def updates():
        for entry, tools in ((reply("a"), []), (reply("ab", "final"), [call]), (reply("c", id=2), [])):
            yield {"entries": [entry], "tools": tools, "sessions": [], "commands": []}
            await asyncio.sleep(0)
        raise OSError("gone")

    shown = {}
    with pytest.raises(OSError, match="gone"):
        async for frame in frames(updates()):
            shown |= {entry["id"]: (entry["text"], entry["tools"]) for entry in frame["entries"]}
            for _ in range(10):
                await asyncio.sleep(0)
    assert shown == {1: ("ab", []), 2: ("c", [call])}
