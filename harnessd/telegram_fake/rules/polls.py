"""A poll's votes, and what each message that carries it shows."""

from harnessd.telegram_fake.rules.posting import new_id
from harnessd.telegram_fake.state.objects import JsonObject
from harnessd.telegram_fake.state.records import Chat, Place, Poll, Post
from harnessd.telegram_fake.state.world import World


def poll_of(world: World, post: Post) -> Poll | None:
    """The poll in a message, closed if its time is up."""
    poll = world.storage.get(Poll, post.message.poll["id"]) if post.message.poll else None
    if poll and not poll.fields["is_closed"] and poll.fields.get("close_date", float("inf")) <= world.now():
        poll.fields["is_closed"] = True
        recount(world, poll)
    return poll


def current_post(world: World, chat: Chat, message_id: int) -> Post | None:
    """A message that is about to be shown to a bot. Its poll is closed first, if its time is up."""
    if post := world.storage.post(chat, message_id):
        poll_of(world, post)
    return post


def track(world: World, chat: Chat, post: Post) -> None:
    """Keep one more message up to date with its poll."""
    if poll := poll_of(world, post):
        poll.places.append(Place(chat.key, post.message.message_id))
        world.storage.save(poll)


def recount(world: World, poll: Poll) -> JsonObject:
    votes = poll.votes.values()
    options = [
        option | {"voter_count": sum(index in vote for vote in votes)}
        for index, option in enumerate(poll.fields["options"])
    ]
    poll.fields = poll.fields | {"options": options, "total_voter_count": len(votes)}
    for name in ("open_period", "close_date") if poll.fields["is_closed"] else ():
        poll.fields.pop(name, None)
    world.storage.save(poll)
    for _, post in filter(None, map(world.locate, poll.places)):
        post.message.poll = poll.fields
        world.storage.save_post(post)
    if poll.bot:
        world.emit(world.bot(poll.bot), "poll", poll.fields, f"poll:{poll.key}")
    return poll.fields


def start_poll(
    world: World, bot_id: int, fields: JsonObject, settings: frozenset[str] = frozenset()
) -> JsonObject:
    """A poll with this question and these options, and no votes."""
    options = [option | {"voter_count": 0} for option in fields["options"]]
    fields = fields | {"id": new_id(), "options": options, "total_voter_count": 0}
    world.storage.save(Poll(fields["id"], bot_id, fields, settings=settings))
    return fields
