import pytest

from harnessd.errors import HarnessError
from tests.telegram_fake.driver import CHAT, DAY, keyboard
from tests.telegram_fake.test_inline_and_payments import INVOICE

CUSTOMER = 2000


@pytest.fixture
def shop(bot, user):
    """The bot's arguments for the customer's chat, and the customer's."""
    user.ConnectBusiness()
    (connection,) = bot.heard("business_connection")
    customer = {"chat": user.BusinessChat(customer=CUSTOMER)["chat_id"], "user": CUSTOMER}
    user.Send(text="Hello", **customer)
    return {"business_connection_id": connection["id"], "chat_id": CUSTOMER}, customer


def test_the_bot_answers_a_customer_in_the_owners_name(bot, user, shop):
    there, customer = shop
    (asked,) = bot.heard("business_message")
    assert (asked["business_connection_id"], asked["chat"]["id"]) == (
        there["business_connection_id"],
        CUSTOMER,
    )
    sent = bot.sendMessage(text="Welcome", reply_markup=keyboard("a"), **there)
    assert (sent["from"]["id"], sent["sender_business_bot"]["id"]) == (CHAT, bot.id)
    user.Tap(message_id=sent["message_id"], button="a", **customer)
    assert bot.heard("callback_query")[0]["from"]["id"] == CUSTOMER
    bot.editMessageText(message_id=sent["message_id"], text="Edited", **there)
    assert (user.texts(**customer), user.texts(user=CUSTOMER)) == (["Hello", "Edited"], [])
    assert bot.refused("editMessageText", message_id=asked["message_id"], text="x", **there).endswith(
        "can't be edited"
    )
    user.Delete(message_id=asked["message_id"], **customer)
    assert bot.heard("deleted_business_messages")[0]["message_ids"] == [asked["message_id"]]
    with pytest.raises(HarnessError, match="not in business chat"):
        user.Send(text="x", **customer | {"user": 3000})


def test_the_bot_needs_a_recent_message_the_right_and_a_live_connection(bot, user, shop):
    there, customer = shop
    assert bot.refused("sendMessage", text="x", chat_id=CUSTOMER).endswith(
        "can't initiate conversation with a user"
    )
    assert bot.refused("sendMessage", text="x", **there | {"chat_id": 3000}).endswith("BUSINESS_PEER_INVALID")
    user.Advance(seconds=DAY + 1)
    assert bot.refused("sendMessage", text="x", **there).endswith("BUSINESS_PEER_USAGE_MISSING")
    user.ConnectBusiness(rights=["can_edit_bio"])
    assert bot.refused("sendMessage", text="x", **there).endswith("BUSINESS_PEER_INVALID")
    assert (
        bot.refused("setBusinessAccountName", first_name="x", **there) == "Bad Request: BOT_ACCESS_FORBIDDEN"
    )
    bot.setBusinessAccountBio(bio="Open", **there)
    assert bot.getChat(chat_id=CHAT)["bio"] == "Open"
    user.ConnectBusiness(enabled=False)
    bot.heard()
    assert user.Send(text="Anybody?", **customer)["update_id"] is None


def test_a_ticked_task_is_announced_and_survives_an_edit(bot, user, shop):
    there, customer = shop
    checklist = {"title": "To do", "tasks": [{"id": 7, "text": "a"}], "others_can_mark_tasks_as_done": True}
    assert bot.refused("sendChecklist", chat_id=CHAT, checklist=checklist).endswith("connection not found")
    sent = bot.sendChecklist(checklist=checklist, **there)["message_id"]
    user.Tick(message_id=sent, task=7, **customer)
    assert bot.heard("business_message")[-1]["checklist_tasks_done"]["marked_as_done_task_ids"] == [7]
    with pytest.raises(HarnessError, match="others_can_add_tasks"):
        user.AddTask(message_id=sent, text="b", **customer)
    edited = bot.editMessageChecklist(message_id=sent, checklist=checklist | {"title": "New"}, **there)
    assert edited["checklist"]["tasks"][0]["completed_by_user"]["id"] == CUSTOMER
    reply = bot.sendMessage(
        text="Done", reply_parameters={"message_id": sent, "checklist_task_id": 7}, **there
    )
    assert reply["reply_to_checklist_task_id"] == 7


def test_a_read_message_and_the_gift_settings_show(bot, user, shop):
    there, customer = shop
    bot.readBusinessMessage(message_id=bot.heard("business_message")[0]["message_id"], **there)
    assert user.State(**customer)["messages"][0]["read"]
    assert bot.refused("sendMessage", text="x", **there | {"chat_id": "@user2000"}).endswith(
        "a valid Integer"
    )
    accepted = dict.fromkeys(("unlimited_gifts", "limited_gifts", "unique_gifts"), False)
    refusal = bot.refused("setBusinessAccountGiftSettings", accepted_gift_types=accepted, **there)
    assert refusal.endswith('field "premium_subscription"')
    accepted["premium_subscription"] = True
    bot.setBusinessAccountGiftSettings(accepted_gift_types=accepted, show_gift_button=True, **there)
    assert user.Profile()["profile"]["show_gift_button"]
    assert bot.refused("sendGift", user_id=CHAT, gift_id="1").endswith("USER_DISALLOWED_STARGIFTS")


def test_a_story_keeps_its_content_and_outlasts_its_period_only_on_the_chat_page(bot, user, shop):
    def stories():
        return {story["id"]: story["content"] for story in user.Profile()["profile"]["stories"]}

    link = {"business_connection_id": shop[0]["business_connection_id"], "active_period": DAY}
    photo = {"content": {"type": "photo", "photo": "attach://f"}, "f": ("a.jpg", b"picture")} | link
    passing = bot.postStory(caption="Today", protect_content=True, **photo)["id"]
    kept = bot.postStory(post_to_chat_page=True, **photo)["id"]
    bot.editStory(story_id=kept, caption="*Always*", parse_mode="Markdown", **photo)
    assert [content["caption"] for content in stories().values()] == ["Today", "Always"]
    assert user.Download(file_id=stories()[kept]["photo"][-1]["file_id"])["name"] == "a.jpg"
    assert bot.refused("repostStory", from_chat_id=CHAT, from_story_id=passing, **link).endswith(
        "be reposted"
    )
    refusal = bot.refused("postStory", areas=[{"position": {}, "type": {}}], **photo)
    assert "can't parse InputStoryArea: Can't find field" in refusal
    user.Advance(seconds=DAY)
    assert list(stories()) == [kept]


def test_gifts_are_filtered_upgraded_and_transferred(bot, user, shop):
    def prices(**filters):
        return [
            owned["gift"].get("star_count")
            for owned in bot.getBusinessAccountGifts(**filters, **link)["gifts"]
        ]

    link = {"business_connection_id": shop[0]["business_connection_id"]}
    invoice = bot.createInvoiceLink(
        **INVOICE | {"currency": "XTR", "prices": [{"label": "a", "amount": 500}]}
    )
    bot.answerPreCheckoutQuery(pre_checkout_query_id=user.Pay(link=invoice)["query_id"], ok=True)
    for gift_id in "12333":
        bot.sendGift(user_id=CHAT, gift_id=gift_id, text="For you")
    spare, upgraded, _, _, cheapest = (owned["owned_gift_id"] for owned in user.Profile()["profile"]["gifts"])
    bot.convertGiftToStars(owned_gift_id=spare, **link)
    which = {"owned_gift_id": upgraded} | link
    assert bot.refused("upgradeGift", **which).endswith("PAYMENT_REQUIRED")
    assert bot.refused("upgradeGift", star_count=1, **which).endswith("wrong upgrade price specified")
    bot.upgradeGift(star_count=25, keep_original_details=True, **which)
    assert user.Profile()["profile"]["gifts"][0]["original_details"]["text"] == "For you"
    user.ShowGift(owned_gift_id=cheapest, shown=False)
    left = {
        "unique": [50, 25, 15],
        "unlimited": [None, 50, 25],
        "limited": [None, 15],
        "limited_upgradable": [None, 25, 15],
        "limited_non_upgradable": [None, 50, 15],
        "saved": [15],
        "unsaved": [None, 50, 25],
    }
    assert {name: prices(**{f"exclude_{name}": True}) for name in left} == left
    assert bot.getUserGifts(user_id=CHAT)["total_count"] == 3
    bot.transferGift(new_owner_chat_id=CUSTOMER, star_count=25, **which)
    (received,) = bot.getUserGifts(user_id=CUSTOMER)["gifts"]
    assert (received["type"], "owned_gift_id" in received, prices()) == ("unique", False, [50, 25, 15])
    assert bot.getBusinessAccountStarBalance(**link) == {"amount": 0}
