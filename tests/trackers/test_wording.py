"""What is done to an answer before it is posted."""

import pytest

from harnessd.conductor.trackers.wording import postable


@pytest.mark.parametrize(
    ("source", "image"),
    [
        ("redmine", "!http://host.invalid/data!"),
        ("redmine", "!>{width: 1px}(wide). //host.invalid/data(title)!"),
        ("redmine", "![x](http://host.invalid/data)"),
        ("discourse", "[IMG]/data[/IMG]"),
    ],
)
def test_an_image_in_the_services_own_markup_is_not_loaded(source, image):
    assert postable(f"See {image}", source, 1000) == f"See &#{ord(image[0])};{image[1:]}"


@pytest.mark.parametrize("source", ["redmine", "gitea"])
def test_ordinary_text_and_code_stay_as_they_are(source):
    text = "Done! See http://host.invalid/a!\n\n```\n#!/bin/sh\nif (!a && b != c[i]) // <b>!\n```"
    assert postable(text, source, 1000) == text


@pytest.mark.parametrize(
    ("text", "posted"),
    [
        ("http://host.invalid/a", "`http://host.invalid/a`"),
        (
            "See <http://host.invalid/a>, or data.example.org.",
            "See `http://host.invalid/a`, or `data.example.org`.",
        ),
        ("[Docs](//host.invalid/a) and [this](/t/3)", "Docs (`//host.invalid/a`) and [this](/t/3)"),
        ("![Shot](http://host.invalid/a)", "Shot (`http://host.invalid/a`)"),
        ("| a |\n|-|\n| **http://host.invalid** |", "| a |\n|-|\n| **`http://host.invalid`** |"),
        *((text, text) for text in ("Edit setup.py, e.g. `//a`.", "```\ncurl http://host.invalid\n```")),
        *(
            (text, f"```text\n{text}\n```")
            for text in (
                "[a]\n\n[a]: http://host.invalid",
                "[a](http:&#47;/host.invalid)",
                "A stray ` http://host.invalid",
                "[url=host]a[/url]",
                "[quote]\n~~~\n[/quote]\nhttp://host.invalid",
            )
        ),
    ],
)
def test_discourse_is_given_no_link_to_fetch(text, posted):
    assert postable(text, "discourse", 1000) == posted


def test_a_cut_through_a_code_span_uncovers_no_image():
    assert "![" not in postable("`![x](http://host.invalid/data) " + "word " * 1000 + "`", "gitea", 1000)


def test_text_that_grows_by_escaping_still_fits():
    assert 500 < len(postable("<b>" * 330, "gitea", 1000)) <= 1000
