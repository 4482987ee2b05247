import msgspec
import pytest

from harnessd.telegram_fake.markup import detect_entities
from tests.markup.support import spans
from tests.support import shared_cases

CASES = [
    ("/start@my_bot /a/b x/y </b> /x@y", [("bot_command", "/start@my_bot")]),
    ("@alice @abc @gif a@bcde @" + "x" * 33, [("mention", "@alice"), ("mention", "@gif")]),
    ("#тег #123 a#b #a#b #a@chat", [("hashtag", "#тег"), ("hashtag", "#a@chat")]),
    ("#" + "a" * 300, [("hashtag", "#" + "a" * 256)]),
    ("#\U00031350", [("hashtag", "#\U00031350")]),
    ("$USD $usd $1INCH $ABCDEFGHI", [("cashtag", "$USD"), ("cashtag", "$1INCH")]),
    ("main.py, notes.txt, done.It, A.COM 1.5", [("url", "main.py"), ("url", "A.COM")]),
    ("(see https://a.example/x_(y)).", [("url", "https://a.example/x_(y)")]),
    ("http://localhost:80 sftp://a.com a_b.com", []),
    ("10.0.0.1:8080/x 256.0.0.1 a.com:65536", [("url", "10.0.0.1:8080/x"), ("url", "a.com")]),
    ("mailto:me+x@a.org, me:pw@a.org", [("email", "me+x@a.org"), ("url", "me:pw@a.org")]),
    ("«пример.рф» a.xn--p1ai", [("url", "пример.рф"), ("url", "a.xn--p1ai")]),
    ("tg://resolve?domain=x!", [("url", "tg://resolve?domain=x")]),
    ("a.com/#tag/@name", [("url", "a.com/#tag/@name")]),
]


@pytest.mark.parametrize(("text", "expected"), CASES, ids=range(len(CASES)))
def test_entities_are_found_where_telegram_finds_them(text, expected):
    units = text.encode("utf-16-le")
    found = [
        (kind, units[2 * offset : 2 * (offset + length)].decode("utf-16-le"))
        for kind, offset, length in spans(detect_entities(text))
    ]
    assert found == expected


def test_offsets_count_utf16_units():
    assert spans(detect_entities("😀 /go 😀 a.com/😀")) == [("bot_command", 3, 3), ("url", 10, 8)]


def test_the_reference_cases_are_detected_as_recorded():
    cases = shared_cases("telegram/detected-entities.jsonl")
    if not cases:
        pytest.skip("the reference cases are not beside this checkout")
    for case in cases:
        assert msgspec.to_builtins(detect_entities(case["input"])) == case["entities"], case["input"]
