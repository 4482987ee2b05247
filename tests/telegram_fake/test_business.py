import pytest

from harnessd.errors import HarnessError
from tests.telegram_fake.driver import CHAT, DAY, keyboard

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
