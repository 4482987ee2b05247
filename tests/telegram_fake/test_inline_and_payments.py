import pytest

from tests.telegram_fake.driver import CHAT, keyboard

ARTICLE = {"type": "article", "id": "1", "title": "One", "input_message_content": {"message_text": "first"}}
INVOICE = {
    "title": "Tea",
    "description": "Green",
    "payload": "order-1",
    "prices": [{"label": "Tea", "amount": 5}],
}
IN_EUROS = INVOICE | {"currency": "EUR", "prices": [{"label": "Tea", "amount": 500}]}


def test_a_chosen_result_becomes_a_message_that_the_bot_edits_by_its_inline_id(bot, user):
    query_id = user.InlineQuery(query="fir")["query_id"]
    assert bot.heard("inline_query")[0]["query"] == "fir"
    bot.answerInlineQuery(inline_query_id=query_id, results=[ARTICLE | {"reply_markup": keyboard("more")}])
    assert [result["title"] for result in user.Answer(query_id=query_id)["answer"]["results"]] == ["One"]
    message_id = user.ChooseResult(query_id=query_id, result_id="1")["message_id"]
    inline_id = bot.heard("chosen_inline_result")[0]["inline_message_id"]
    user.Tap(message_id=message_id, button="more")
    assert bot.heard("callback_query")[0]["inline_message_id"] == inline_id
    assert bot.editMessageText(inline_message_id=inline_id, text="second") is True
    assert user.texts() == ["second"]


@pytest.mark.parametrize(
    ("results", "reason"),
    [
        ([ARTICLE] * 2, "RESULT_ID_DUPLICATE"),
        ([ARTICLE] * 51, "too many inline query results specified"),
        ([{"type": "article"}], "can't parse inline query result: Can't find field \"id\""),
    ],
)
def test_bad_results_are_refused(bot, user, results, reason):
    query_id = user.InlineQuery(query="q")["query_id"]
    assert (
        bot.refused("answerInlineQuery", inline_query_id=query_id, results=results)
        == f"Bad Request: {reason}"
    )


def test_stars_are_paid_after_the_pre_checkout_and_can_be_refunded_once(bot, user):
    user.Pay(message_id=bot.sendInvoice(chat_id=CHAT, currency="XTR", **INVOICE)["message_id"])
    bot.answerPreCheckoutQuery(pre_checkout_query_id=bot.heard("pre_checkout_query")[0]["id"], ok=True)
    payment = bot.heard("message")[0]["successful_payment"]
    assert (payment["invoice_payload"], bot.getMyStarBalance()) == ("order-1", {"amount": 5})
    charge = {"user_id": CHAT, "telegram_payment_charge_id": payment["telegram_payment_charge_id"]}
    bot.refundStarPayment(**charge)
    assert bot.getMyStarBalance() == {"amount": 0}
    assert bot.refused("refundStarPayment", **charge) == "Bad Request: CHARGE_ALREADY_REFUNDED"


def test_a_declined_checkout_pays_nothing(bot, user):
    query_id = user.Pay(link=bot.createInvoiceLink(currency="XTR", **INVOICE))["query_id"]
    bot.answerPreCheckoutQuery(pre_checkout_query_id=query_id, ok=False, error_message="Sold out")
    assert user.Answer(query_id=query_id)["answer"] == {"ok": False, "error_message": "Sold out"}
    assert bot.heard("message") == []


def test_a_flexible_invoice_asks_for_shipping_first(bot, user):
    terms = {"provider_token": "p", "need_shipping_address": True, "is_flexible": True}
    query_id = user.Pay(message_id=bot.sendInvoice(chat_id=CHAT, **terms, **IN_EUROS)["message_id"])[
        "query_id"
    ]
    options = [{"id": "post", "title": "Post", "prices": [{"label": "Post", "amount": 2}]}]
    bot.answerShippingQuery(
        shipping_query_id=bot.heard("shipping_query")[0]["id"], ok=True, shipping_options=options
    )
    (checkout,) = bot.heard("pre_checkout_query")
    assert (checkout["total_amount"], checkout["shipping_option_id"]) == (502, "post")
    bot.answerPreCheckoutQuery(pre_checkout_query_id=checkout["id"], ok=True)
    assert user.Answer(query_id=query_id)["answer"]["ok"] is True


def test_money_needs_a_provider(bot):
    assert bot.refused("sendInvoice", chat_id=CHAT, **IN_EUROS) == "Bad Request: PAYMENT_PROVIDER_INVALID"


def test_a_pre_checkout_query_from_a_raw_update_can_be_answered(bot, user):
    terms = {"currency": "XTR", "total_amount": 5, "invoice_payload": "tea"}
    buyer = {"id": 77, "is_bot": False, "first_name": "Buyer"}
    user.Update(update={"pre_checkout_query": {"id": "9", "from": buyer} | terms})
    bot.answerPreCheckoutQuery(pre_checkout_query_id="9", ok=True)
    (paid,) = bot.heard("message")
    assert paid["chat"]["id"] == 77
    assert paid["successful_payment"].items() >= terms.items()
