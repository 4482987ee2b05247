"""A post that is suggested in a channel's direct messages: its terms, its publication and its payment."""

import asyncio

from harnessd.telegram_fake.errors import BadRequest
from harnessd.telegram_fake.rules.posting import publish
from harnessd.telegram_fake.state.inbox import DAY_SECONDS
from harnessd.telegram_fake.state.objects import ApiMessage, JsonObject, User, present
from harnessd.telegram_fake.state.records import ApprovedPost, Chat, Place, Post
from harnessd.telegram_fake.state.world import World

_LEAD_SECONDS = (300, 2_678_400)
_CHECK_SECONDS = 1
# For each currency: the amounts that it allows, and its name in the refusal.
PRICES = {
    "XTR": (range(5, 100_001), "Telegram Stars"),
    "TON": (range(10**7, 10**13 + 1, 10**7), "Gram cents"),
}


def pending_post(world: World, currency: str, amount: int, send_date: int) -> JsonObject:
    """A SuggestedPostInfo."""
    if amount and amount not in PRICES[currency][0]:
        raise BadRequest(f"invalid amount of {PRICES[currency][1]} specified")
    check_send_date(world, send_date, _LEAD_SECONDS[0])
    return {"state": "pending"} | present(
        price=amount and {"currency": currency, "amount": amount}, send_date=send_date
    )


def check_send_date(world: World, send_date: int, least_lead: int = 0) -> None:
    if send_date and not least_lead <= send_date - int(world.now()) <= _LEAD_SECONDS[1]:
        raise BadRequest("invalid post send date specified")


def tell(world: World, chat: Chat, actor: User, suggestion: Post, event: str, details: JsonObject) -> None:
    """Post the notice that the suggestion was approved, declined, paid or refunded."""
    message, kind = suggestion.message, f"suggested_post_{event}"
    notice = ApiMessage(direct_messages_topic=message.direct_messages_topic)
    setattr(notice, kind, details | {"suggested_post_message": message.embedded()})
    publish(world, chat, actor, kind, notice)


def schedule(world: World, suggestion: Place, send_date: int) -> None:
    world.storage.ledger.approved_posts.append(ApprovedPost(send_date, suggestion))
    run_due(world)


def run_due(world: World) -> None:
    """Publish and pay for the posts whose time has come, and look again soon while any waits."""
    ledger = world.storage.ledger
    if not ledger.approved_posts:
        return
    if world.timer:
        world.timer.cancel()
    # Also set after the last post, since a failed commit would bring that back.
    world.timer = asyncio.get_running_loop().call_later(_CHECK_SECONDS, run_due, world)
    while ledger.approved_posts:
        first = min(ledger.approved_posts, key=lambda each: each.due)
        if first.due > world.now():
            return
        ledger.approved_posts.remove(first)
        world.storage.save_ledger()
        if (found := world.locate(first.suggestion)) and (author := world.user(found[1].author)):
            (_pay if first.published else _publish)(world, first, *found, author)


def _publish(world: World, approved: ApprovedPost, chat: Chat, suggestion: Post, author: User) -> None:
    channel, content = world.storage.get(Chat, chat.parent), suggestion.message.content()
    assert channel
    content.is_paid_post = "price" in (suggestion.message.suggested_post_info or {})
    publish(world, channel, author, suggestion.kind, content)
    if content.is_paid_post:
        published = Place(channel.key, content.message_id)
        world.storage.ledger.approved_posts.append(
            ApprovedPost(approved.due + DAY_SECONDS, approved.suggestion, published)
        )


def _pay(world: World, approved: ApprovedPost, chat: Chat, suggestion: Post, author: User) -> None:
    """The channel is paid only if it has kept the post for a day. Users here offer nothing but stars."""
    if approved.published and world.locate(approved.published):
        stars = (suggestion.message.suggested_post_info or {})["price"]["amount"]
        tell(world, chat, author, suggestion, "paid", {"currency": "XTR", "star_amount": {"amount": stars}})
    else:
        tell(world, chat, author, suggestion, "refunded", {"reason": "post_deleted"})
