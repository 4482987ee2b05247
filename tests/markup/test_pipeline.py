import pytest

from harnessd.telegram_fake.markup import finish, format_text, parse
from tests.markup.support import refusal, spans


def sent(*arguments, **options):
    result = format_text(*arguments, **options)
    return result.text, spans(result.entities)


def entity(kind, offset=0, length=1, **arguments):
    return {"type": kind, "offset": offset, "length": length, **arguments}


def test_the_size_limit_counts_bytes_before_parsing():
    assert parse("é" * 16384).text == "é" * 16384
    assert refusal(parse, "é" * 16384 + "<", "HTML") == "text is too long"


def test_parse_mode_ignores_case_and_overrides_entities():
    assert sent("<b>x</b>", "hTmL", [entity("italic")]) == ("x", [("bold", 0, 1)])
    assert sent("*x*", "None", [entity("italic")]) == ("*x*", [("italic", 0, 1)])
    assert refusal(parse, "x", "md") == "unsupported parse_mode"


@pytest.mark.parametrize(
    ("source", "entities"),
    [
        ("<b>a</b><b>b<b>c</b></b>", [("bold", 0, 3)]),
        ("<b>a<i>b</i>c</b>", [("bold", 0, 1), ("bold", 1, 2), ("italic", 1, 1)]),
        ("<b>a<code>b</code>c</b>", [("bold", 0, 1), ("code", 1, 1), ("bold", 2, 1)]),
        (
            "<u>a<blockquote>b</blockquote></u>",
            [("underline", 0, 1), ("blockquote", 1, 1), ("underline", 1, 1)],
        ),
        ("<a href=a.b>a<a href=c.d>b</a></a>", [("text_link", 0, 2, "http://a.b/")]),
        ("<blockquote>a<blockquote>b</blockquote></blockquote>", [("blockquote", 0, 2)]),
        ("<a href=a.b>a<blockquote>b</blockquote></a>", [("blockquote", 1, 1)]),
        ("<b>a</b>\r<b>b</b>", [("bold", 0, 2)]),
        ("<b>go /start</b>", [("bold", 0, 3), ("bot_command", 3, 6), ("bold", 3, 6)]),
        ("<code>/a</code> <a href=a.b>#b</a>", [("code", 0, 2), ("text_link", 3, 2, "http://a.b/")]),
        ("<blockquote>/a /b</blockquote>c", [("blockquote", 0, 5), ("bot_command", 0, 2)]),
    ],
)
def test_overlaps_are_settled_as_telegram_does(source, entities):
    assert sent(source, "HTML")[1] == entities


def test_cleaning_moves_the_entities_after_it():
    source = "😀\r\u202e\t\u200e\u200f<b>a\u030ab</b>"
    assert sent(source, "HTML") == ("😀 \u200c\u200fab", [("bold", 5, 2)])


def test_trimming_stops_at_the_first_entity_and_shortens_the_last():
    assert sent(" \n<b> a \n</b><i> </i>", "HTML") == (" a", [("bold", 0, 2)])
    assert sent("\t a\xa0 \n") == ("a\xa0", [])
    assert finish(parse(" a "), trim=False).text == " a "


@pytest.mark.parametrize("source", [" \n\t", "<b></b>", "\u200b\xa0", "\u2800"])
def test_invisible_text_is_refused(source):
    assert refusal(format_text, source, "HTML") == "text must be non-empty"


def test_a_caption_may_be_blank():
    assert sent("<b> </b>", "HTML", allow_empty=True) == ("", [])


def test_entities_after_the_hundredth_are_dropped():
    assert sent("<b>a</b> " * 150, "HTML")[1] == [("bold", 2 * n, 1) for n in range(100)]


def test_too_much_entity_data_is_refused():
    link = f'<a href="https://a.b/{"x" * 1000}">a</a> '
    assert len(sent(link * 9, "HTML")[1]) == 9
    assert refusal(format_text, link * 10, "HTML") == "ENTITIES_TOO_LONG"


def test_a_mention_carries_the_user_and_that_of_a_stranger_is_dropped():
    users = {7: {"id": 7, "first_name": "A"}}
    source = "[a](tg://user?id=7) [b](tg://user?id=8)"
    assert sent(source, "MarkdownV2", find_user=users.get) == ("a b", [("text_mention", 0, 1, users[7])])


def test_explicit_entities_are_read_leniently_and_detected_kinds_are_ignored():
    entities = [entity("url"), entity("text_link", "1", url="A.b"), entity("bold", 9, 0)]
    assert sent("ab", "", entities) == ("ab", [("text_link", 1, 1, "http://a.b/")])
    assert sent("ab", "", {"not": "a list"}) == ("ab", [])


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        (5, "can't parse MessageEntity: expected an Object"),
        ({"type": "bold"}, "can't parse MessageEntity: Can't find field \"offset\""),
        (entity("bold", 1.5), 'can\'t parse MessageEntity: Field "offset" must be a valid Number'),
        (entity("bold", None), 'can\'t parse MessageEntity: Field "offset" must be a Number'),
        (entity("big"), "can't parse MessageEntity: Unsupported type specified"),
        (entity("text_mention", user=1), 'can\'t parse MessageEntity: Field "user" must be of type Object'),
        (entity("text_link", url="x"), "entity URL 'x' is invalid: Wrong HTTP URL"),
        (entity("custom_emoji", custom_emoji_id="0"), "invalid custom emoji identifier specified"),
        (entity("date_time", unix_time=0), "invalid date specified"),
        (entity("bold", -1), "receive an entity with incorrect offset -1"),
        (entity("bold", 4), "entity begins after the end of the text at UTF-16 offset 4"),
        (entity("bold", 2), "entity begins in a middle of a UTF-16 symbol at byte offset 5"),
        (
            entity("bold", 0, 2),
            "entity beginning at UTF-16 offset 0 ends in a middle of a UTF-16 symbol at byte offset 5",
        ),
        (
            entity("bold", 1, 5),
            "entity beginning at UTF-16 offset 1 ends after the end of the text at UTF-16 offset 6",
        ),
    ],
)
def test_a_bad_explicit_entity_gets_telegrams_error(given, reason):
    assert refusal(format_text, "a😀", "", [given]) == reason


def test_half_a_surrogate_pair_is_refused():
    assert refusal(format_text, "\ud83d") == "strings must be encoded in UTF-8"
    assert refusal(format_text, "\ud83d", "HTML") == "text must be encoded in UTF-8"
