import msgspec
import pytest

from harnessd.telegram_fake.markup import MarkupError, format_text, parse
from tests.markup.support import refusal, spans
from tests.support import shared_cases

HTML, V1, V2 = "HTML", "Markdown", "MarkdownV2"

ACCEPTED = [
    (HTML, "😀<B>é😀</b >", "😀é😀", [("bold", 2, 3)]),
    (HTML, "<em>a<del>b</></em><u></u>", "ab", [("italic", 0, 2), ("strikethrough", 1, 1)]),
    (HTML, "&lt;&amp&#65;&#X42 &nbsp;&LT;&#0;&#00000065;", "<&AB &nbsp;&LT;&#0;&#00000065;", []),
    (HTML, "<span class=TG-SPOILER>x</span>", "x", [("spoiler", 0, 1)]),
    (HTML, "<a href='A.b?x=1&amp;y'>x</a>", "x", [("text_link", 0, 1, "http://a.b/?x=1&y")]),
    (HTML, "<a>a.org</a>", "a.org", [("text_link", 0, 5, "http://a.org/")]),
    (HTML, '<a href="http://localhost:8000">x</a>', "x", []),
    (HTML, '<a href="tg://user?id=7">x</a>', "x", [("text_mention", 0, 1, {"id": 7})]),
    (HTML, '<pre><code class="language-c">x</code></pre>', "x", [("pre", 0, 1, "c")]),
    (HTML, '<code class="language-c"><pre>x</pre></code>', "x", [("pre", 0, 1, "c")]),
    (HTML, "<pre><code>x</code></pre>", "x", [("pre", 0, 1), ("code", 0, 1)]),
    (HTML, "<blockquote expandable>x</blockquote>", "x", [("expandable_blockquote", 0, 1)]),
    (HTML, "<tg-emoji emoji-id=5>👍</tg-emoji>", "👍", [("custom_emoji", 0, 2, "5")]),
    (HTML, '<tg-time unix="9" format="TtDw">x</tg-time>', "x", [("date_time", 0, 1, 9, "wDt")]),
    (HTML, '<tg-time unix="2147483648">x</tg-time>', "x", []),
    (V2, r"*a\*_b_*\.", "a*b.", [("bold", 0, 3), ("italic", 2, 1)]),
    (V2, "___a_\r__", "a\r", [("underline", 0, 2), ("italic", 0, 1)]),
    (V2, r"`a.\`*`", "a.`*", [("code", 0, 4)]),
    (V2, "```py\r\nx\n```", "x\n", [("pre", 0, 2, "py")]),
    (V2, "```py```", "py", [("pre", 0, 2)]),
    (V2, r"[x](a.b/(c\))", "x", [("text_link", 0, 1, "http://a.b/(c)")]),
    (V2, ">a\n>b\nc", "a\nb\nc", [("blockquote", 0, 4)]),
    (V2, "**>a\n>b||\r\nc", "a\nb\r\nc", [("expandable_blockquote", 0, 5)]),
    (V2, "![x](tg://time?unix=5&format=R)", "x", [("date_time", 0, 1, 5, "r")]),
    (V2, "\\é\\", "\\é\\", []),
    (V1, r"*a_b* \_ 1.5", "a_b _ 1.5", [("bold", 0, 3)]),
    (V1, "```sh\nls```", "ls", [("pre", 0, 2, "sh")]),
    (V1, "[x](a.b", "x", [("text_link", 0, 1, "http://a.b/")]),
    (V1, "[example.com]", "example.com", [("text_link", 0, 11, "http://xample.comm/")]),
]

REFUSED = [
    (HTML, "é<br>", 'Unsupported start tag "br" at byte offset 2'),
    (HTML, "a < b", 'Unsupported start tag "" at byte offset 2'),
    (HTML, "a <b", "Unclosed start tag at byte offset 2"),
    (HTML, "<a href", 'Unclosed start tag "a" at byte offset 0'),
    (HTML, '<a href="x', "Unclosed start tag at byte offset 0"),
    (HTML, "<b />", 'Empty attribute name in the tag "b" at byte offset 0'),
    (HTML, "<a href=http://a.b>", "Unexpected end of name token at byte offset 8"),
    (HTML, "<span>x</span>", 'Tag "span" must have class "tg-spoiler" at byte offset 0'),
    (HTML, "x</b>", "Unexpected end tag at byte offset 1"),
    (HTML, "<b>x</b", "Unclosed end tag at byte offset 4"),
    (HTML, "<b>x</I>", 'Unmatched end tag at byte offset 4, expected "</b>", found "</i>"'),
    (HTML, "<b><i>x", 'Can\'t find end tag corresponding to start tag "i"'),
    (HTML, "<tg-emoji>x</tg-emoji>", "Invalid custom emoji identifier specified"),
    (HTML, "<tg-time format=x>x</tg-time>", "Invalid date format used"),
    (V2, "1.5", "Character '.' is reserved and must be escaped with the preceding '\\'"),
    (V2, "a>b", "Character '>' is reserved and must be escaped with the preceding '\\'"),
    (V2, "😀*a", "Can't find end of Bold entity at byte offset 4"),
    (V2, "```c\nx", "Can't find end of PreCode entity at byte offset 0"),
    (V2, ">_a\nb_", "Can't find end of Italic entity at byte offset 1"),
    (V2, "[x](a", "Can't find end of a URL at byte offset 4"),
    (V2, "![x]", "The entity must contain a tg://emoji or tg://time URL"),
    (V2, "![x](a)", "Invalid tg://emoji or tg://time URL specified"),
    (V1, "é user_id", "Can't find end of the entity starting at byte offset 7"),
]


@pytest.mark.parametrize(("mode", "source", "text", "entities"), ACCEPTED)
def test_markup_gives_telegrams_text_and_entities(mode, source, text, entities):
    parsed = parse(source, mode)
    assert (parsed.text, spans(parsed.entities)) == (text, entities)


@pytest.mark.parametrize(("mode", "source", "reason"), REFUSED)
def test_bad_markup_gets_telegrams_error(mode, source, reason):
    assert refusal(parse, source, mode) == f"can't parse entities: {reason}"


def test_a_reference_to_half_a_surrogate_pair_is_refused():
    assert "unmatched surrogate code units" in refusal(parse, "&#xd83d;&#xde00;", HTML)


def answer(function, case):
    try:
        result = function(case["input"], case["parse_mode"])
        return {"text": result.text, "entities": msgspec.to_builtins(result.entities)}
    except MarkupError as error:
        return {"error": error.description}


def test_the_reference_cases_parse_as_recorded():
    cases = shared_cases("telegram/formatting.jsonl")
    if not cases:
        pytest.skip("the reference cases are not beside this checkout")
    for case in cases:
        recorded = {key: case[key] for key in ("error", "text", "entities") if key in case}
        assert answer(parse, case) == recorded, case["input"]
        if case.get("exact_on_send"):
            assert answer(format_text, case) == recorded, case["input"]
