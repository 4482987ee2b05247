import pytest

from harnessd.telegram_fake.markup import MarkupError


def spans(entities):
    """Each entity as (type, offset, length), followed by its arguments."""
    arguments = ("url", "user", "language", "custom_emoji_id", "unix_time", "date_time_format")
    return [
        (
            e.type,
            e.offset,
            e.length,
            *(value for name in arguments if (value := getattr(e, name)) is not None),
        )
        for e in entities
    ]


def refusal(function, *arguments, **options):
    with pytest.raises(MarkupError) as raised:
        function(*arguments, **options)
    return raised.value.description.removeprefix("Bad Request: ")
