"""Messages that Telegram refuses, or takes without saying so."""

from urllib.request import urlopen

from tests.support import wait_until


def test_a_message_that_telegram_never_takes_does_not_hold_up_the_chat(start):
    stage = start(on=[{"match": "one", "reply": ["The answer."]}])
    phone = stage.telegram
    phone.fault("sendMessage", status=400)
    phone.send("one")
    stage.wait_for("The answer.", stage.last_answer, "the stored answer")
    phone.send("/help")
    refused = (phone.expect_call("sendMessage", status=400).params["text"] for _ in range(20))
    assert any("/session" in text for text in refused)


def test_a_message_that_lands_while_the_conductor_is_dead_is_not_left_twice(start):
    stage = start(on=[{"reply": ["Half.\n{{hold}}Whole."]}])
    phone = stage.telegram
    phone.fault("sendMessage", delay_ms=1500, times=1)
    phone.send("hello")
    wait_until(lambda: not phone.control("Faults")["faults"], "the call to be on its way")
    stage.harness.kill("conductor")
    phone.expect("Half. ▌")
    stage.model.release()
    stage.harness.start("conductor")
    phone.expect_shown("Half.\nWhole.", exact=True)
    phone.expect_shown("Half.", count=1)
    assert phone.errors() == []


def test_the_search_for_a_doubled_message_spares_another_programs(start):
    phone = start().telegram
    phone.fault("sendMessage", status=502)
    phone.send("hello")
    phone.expect_call("sendMessage", status=502)
    with urlopen(f"{phone.url}/bot{phone.token}/sendLocation?chat_id=1000&latitude=1&longitude=2"):
        phone.clear_faults()
    for _ in range(2):
        phone.expect_call("editMessageReplyMarkup")
    assert [(each.kind, each.buttons) for each in phone.messages()[1:]] == [("location", []), ("text", [])]
