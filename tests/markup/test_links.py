import pytest

from harnessd.telegram_fake.markup import InvalidLink, check_link, linked_user_id


@pytest.mark.parametrize(
    ("url", "stored"),
    [
        ("Example.COM", "http://example.com/"),
        ("HTTPS://Me@a.b:0443?q=a b ", "https://Me@a.b:443/?q=a%20b"),
        ("http://[::1]:81", "http://[::1]:81/"),
        ("TG:resolve/?domain=x", "tg://resolve?domain=x"),
        ("tonsite://a.ton", "tonsite://a.ton/"),
    ],
)
def test_a_valid_link_is_normalised(url, stored):
    assert check_link(url) == stored


@pytest.mark.parametrize(
    ("url", "options", "reason"),
    [
        ("http://localhost:8000", {}, "Wrong HTTP URL"),
        ("/path", {}, "URL host is empty"),
        ("ftp://a.b", {}, "Unsupported URL protocol"),
        ("javascript:void(0)", {}, "Wrong port number specified in the URL"),
        ("http://a b.c", {}, "Disallowed character in URL host"),
        ("http://%z@a.b", {}, "Wrong percent-encoded symbol in URL userinfo"),
        ("http://[1.2.3.4]", {}, "Wrong IPv6 address specified in the URL"),
        ("tg://a:1", {}, "Wrong tg URL"),
        ("tg://a.b", {}, "Unallowed characters in URL host"),
        ("tg://a", {"http_only": True}, "Only HTTP links are allowed"),
        ("http://a.b/", {"https_only": True}, "Only HTTPS links are allowed"),
    ],
)
def test_an_invalid_link_is_refused_with_the_reason(url, options, reason):
    with pytest.raises(InvalidLink) as raised:
        check_link(url, **options)
    assert str(raised.value) == f"URL '{url}' is invalid: {reason}"


def test_only_a_valid_id_makes_a_link_a_mention():
    links = ["TG://User/?x=1&ID=12#y", "tg://user?id=012", "tg://user?id=-1", f"tg://user?id={2**40}"]
    assert [linked_user_id(link) for link in links] == [12, None, None, None]
