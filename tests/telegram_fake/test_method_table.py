import pytest

from harnessd.telegram_fake.methods.call import METHODS, register


def test_a_method_cannot_be_registered_over_its_handler():
    before = METHODS["sendmessage"]
    with pytest.raises(ValueError, match="already registered"):
        register("SendMessage", lambda call: True)
    assert METHODS["sendmessage"] is before
