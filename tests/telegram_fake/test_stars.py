import pytest

from harnessd.errors import HarnessError
from tests.telegram_fake.driver import CHAT, DAY

MONTH = 30 * DAY
INVOICE = {
    "title": "t",
    "description": "d",
    "payload": "p",
    "currency": "XTR",
    "prices": [{"label": "a", "amount": 5}],
}


def test_paid_media_earns_stars_that_buy_a_gift(bot, user):
    gift = bot.getAvailableGifts()["gifts"][0]
    assert bot.refused("sendGift", user_id=CHAT, gift_id=gift["id"]) == "Bad Request: BALANCE_TOO_LOW"
    media = [{"type": "photo", "media": "https://example.org/a.jpg"}]
    sent = bot.sendPaidMedia(chat_id=CHAT, star_count=100, media=media, payload="album")["message_id"]
    user.Buy(message_id=sent)
    assert bot.heard("purchased_paid_media")[0]["paid_media_payload"] == "album"
    with pytest.raises(HarnessError, match="already"):
        user.Buy(message_id=sent)
    assert bot.refused("copyMessage", chat_id=CHAT, from_chat_id=CHAT, message_id=sent).endswith(
        "can't be copied"
    )
    bot.sendGift(user_id=CHAT, gift_id=gift["id"])
    assert bot.getMyStarBalance() == {"amount": 100 - gift["star_count"]}
    assert [owned["gift"] for owned in bot.getUserGifts(user_id=CHAT)["gifts"]] == [gift]


def test_a_subscription_renews_until_either_side_cancels_it(bot, user):
    assert bot.refused("createInvoiceLink", subscription_period=DAY, **INVOICE).endswith("PERIOD_INVALID")
    query = user.Pay(link=bot.createInvoiceLink(subscription_period=MONTH, **INVOICE))["query_id"]
    bot.answerPreCheckoutQuery(pre_checkout_query_id=query, ok=True)
    first = bot.heard("message")[0]["successful_payment"]
    charge = first["telegram_payment_charge_id"]
    user.ChangeSubscription(change="renew", charge_id=charge)
    second = bot.heard("message")[0]["successful_payment"]
    assert first["is_first_recurring"] and second["is_recurring"] and "is_first_recurring" not in second
    assert second["subscription_expiration_date"] == first["subscription_expiration_date"] + MONTH
    for change in ("cancel", "resume"):
        user.ChangeSubscription(change=change, charge_id=charge)
    assert [update["state"] for update in bot.heard("subscription")] == ["canceled", "active"]
    bot.editUserStarSubscription(user_id=CHAT, telegram_payment_charge_id=charge, is_canceled=True)
    with pytest.raises(HarnessError, match="canceled by the bot"):
        user.ChangeSubscription(change="renew", charge_id=charge)
    assert bot.getMyStarBalance() == {"amount": 10}


def test_a_subscription_link_makes_a_member_for_a_month(bot, user, new_chat):
    channel = new_chat("channel")
    link = bot.createChatSubscriptionInviteLink(
        chat_id=channel, subscription_period=MONTH, subscription_price=5
    )
    user.Join(link=link["invite_link"], user=2000)
    assert "until_date" in bot.getChatMember(chat_id=channel, user_id=2000)
    user.Advance(seconds=MONTH + 1)
    assert bot.getChatMember(chat_id=channel, user_id=2000)["status"] == "left"
