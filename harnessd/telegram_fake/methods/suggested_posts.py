"""Approving and declining the posts that users suggest to a channel."""

from harnessd.telegram_fake.errors import BadRequest
from harnessd.telegram_fake.methods.call import Call, method
from harnessd.telegram_fake.rules.suggested_posts import check_send_date, schedule, tell
from harnessd.telegram_fake.state.objects import JsonObject, present
from harnessd.telegram_fake.state.records import Chat, Place, Post

MAX_COMMENT_CHARACTERS = 128
_UNUSABLE = "message can't be used in the method"


@method("approveSuggestedPost")
def approve_suggested_post(call: Call) -> bool:
    """A post with no date appears at once."""
    world, (chat, post, terms) = call.world, _pending(call)
    call.need(chat, "can_post_messages", _UNUSABLE)
    check_send_date(world, asked := call.params.integer("send_date"))
    send_date = max(asked or terms.get("send_date", 0), int(world.now()))
    _conclude(call, chat, post, "approved", present(price=terms.get("price"), send_date=send_date))
    schedule(world, Place(chat.key, post.message.message_id), send_date)
    return True


@method("declineSuggestedPost")
def decline_suggested_post(call: Call) -> bool:
    chat, post, _ = _pending(call)
    if len(comment := call.params.text("comment")) > MAX_COMMENT_CHARACTERS:
        raise BadRequest("MESSAGE_TOO_LONG")
    _conclude(call, chat, post, "declined", present(comment=comment))
    return True


def _pending(call: Call) -> tuple[Chat, Post, JsonObject]:
    post = call.post(chat := call.chat(), "suggested post")
    terms = post.message.suggested_post_info
    if not terms or terms["state"] != "pending" or post.by_bot:
        raise BadRequest(_UNUSABLE)
    return chat, post, terms


def _conclude(call: Call, chat: Chat, post: Post, state: str, details: JsonObject) -> None:
    post.message.suggested_post_info = (post.message.suggested_post_info or {}) | {"state": state}
    call.world.storage.save_post(post)
    tell(call.world, chat, call.bot.user, post, state, details)
