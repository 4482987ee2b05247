"""Approving and declining the posts that users suggest to a channel."""

from harnessd.telegram_fake.errors import BadRequest
from harnessd.telegram_fake.methods.call import Call, method
from harnessd.telegram_fake.rules.posting import publish
from harnessd.telegram_fake.rules.suggested_posts import check_send_date
from harnessd.telegram_fake.state.objects import ApiMessage, JsonObject, present
from harnessd.telegram_fake.state.records import Chat, Post

MAX_COMMENT_CHARACTERS = 128
_UNUSABLE = "message can't be used in the method"


@method("approveSuggestedPost")
def approve_suggested_post(call: Call) -> bool:
    """A post with no date appears at once."""
    world, (chat, post, terms) = call.world, _pending(call)
    call.need(chat, "can_post_messages", _UNUSABLE)
    check_send_date(world, asked := call.params.integer("send_date"))
    send_date = asked or terms.get("send_date", 0)
    _conclude(
        call,
        chat,
        post,
        "approved",
        present(price=terms.get("price"), send_date=send_date or int(world.now())),
    )
    if (
        not send_date
        and (channel := world.storage.get(Chat, chat.parent))
        and (author := world.user(post.author))
    ):
        publish(world, channel, author, post.kind, post.message.content())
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
    message, kind = post.message, f"suggested_post_{state}"
    message.suggested_post_info = (message.suggested_post_info or {}) | {"state": state}
    call.world.storage.save_post(post)
    notice = ApiMessage(direct_messages_topic=message.direct_messages_topic)
    setattr(notice, kind, details | {"suggested_post_message": message.embedded()})
    publish(call.world, chat, call.bot.user, kind, notice)
