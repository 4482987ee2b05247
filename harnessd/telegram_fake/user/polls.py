"""A user makes, answers and closes polls."""

from harnessd.telegram_fake.errors import Impossible
from harnessd.telegram_fake.markup import format_text
from harnessd.telegram_fake.methods.polls import MAX_OPTION_CHARACTERS, MAX_OPTIONS, MAX_QUESTION_CHARACTERS
from harnessd.telegram_fake.rules import posting
from harnessd.telegram_fake.rules.polls import poll_of, recount, start_poll, track
from harnessd.telegram_fake.state.objects import ApiMessage, JsonObject
from harnessd.telegram_fake.state.records import Poll, Post
from harnessd.telegram_fake.user.actions import action
from harnessd.telegram_fake.user.seat import Seat
from harnessd.telegram_fake.user.writing import say


@action("poll")
def send_poll(
    seat: Seat,
    question: str,
    options: list[str],
    *,
    public: bool = False,
    multiple: bool = False,
    correct: int | None = None,
    thread: int | None = None,
) -> Post:
    """The user makes a poll. Bots hear of the message and of its closing, but not of votes.

    question: the question
    options (OPTION): the answers to choose from
    public: show who voted
    multiple: allow several answers
    correct: makes it a quiz with this right option, counted from 0
    """
    if not 0 < len(options) <= MAX_OPTIONS:
        raise Impossible(f"a poll has 1 to {MAX_OPTIONS} options")
    if correct is not None and correct not in range(len(options)):
        raise Impossible(f"the poll's options are numbered 0 to {len(options) - 1}")
    if public and seat.chat.type == "channel":
        raise Impossible("a channel's polls are anonymous")
    fields: JsonObject = {
        "question": _checked(question, MAX_QUESTION_CHARACTERS),
        "options": [
            {"persistent_id": str(index), "text": _checked(option, MAX_OPTION_CHARACTERS)}
            for index, option in enumerate(options)
        ],
        "is_closed": False,
        "is_anonymous": not public,
        "allows_multiple_answers": multiple,
        "allows_revoting": correct is None,
        "members_only": False,
        "type": "regular" if correct is None else "quiz",
    }
    # Bots are shown the solution only of a quiz that is sent to them in private.
    if correct is not None and seat.chat.type == "private":
        fields |= {"correct_option_ids": [correct], "correct_option_id": correct}
    post = say(seat, "poll", ApiMessage(poll=start_poll(seat.world, 0, fields)), topic=thread)
    track(seat.world, seat.chat, post)
    return post


@action()
def close_poll(seat: Seat, message_id: int) -> None:
    """The user closes a poll that they made."""
    poll, post = _open_poll(seat, message_id), seat.post(message_id)
    if post.by_bot or post.author != seat.user.id or post.message.forward_origin:
        raise Impossible(f"user {seat.user.id} did not make that poll")
    poll.fields["is_closed"] = True
    fields = recount(seat.world, poll)
    for bot in seat.world.bots_in(seat.chat):
        seat.world.emit(bot, "poll", fields, f"poll:{poll.key}")


@action()
def vote(seat: Seat, message_id: int, options: list[int]) -> None:
    """The user votes in a poll.

    options (OPTION): counted from 0; none takes the vote back
    """
    poll = _open_poll(seat, message_id)
    fields, chosen = poll.fields, sorted(set(options))
    if any(option not in range(len(fields["options"])) for option in chosen):
        raise Impossible(f"the poll's options are numbered 0 to {len(fields['options']) - 1}")
    if len(chosen) > 1 and not fields["allows_multiple_answers"]:
        raise Impossible("the poll takes one answer")
    if seat.user.id in poll.votes and not fields["allows_revoting"]:
        raise Impossible("the poll does not let a vote be changed")
    poll.votes = {user: votes for user, votes in (poll.votes | {seat.user.id: chosen}).items() if votes}
    recount(seat.world, poll)
    if poll.bot and not fields["is_anonymous"]:
        answer: JsonObject = {"poll_id": poll.key, "user": seat.user, "option_ids": chosen}
        if posting.is_anonymous(seat.chat, seat.user):
            answer |= {"voter_chat": seat.world.ref(seat.chat), "user": posting.CHANNEL_BOT}
        answer["option_persistent_ids"] = [fields["options"][option]["persistent_id"] for option in chosen]
        seat.world.emit(seat.world.bot(poll.bot), "poll_answer", answer, f"poll:{poll.key}")


@action()
def add_option(seat: Seat, message_id: int, text: str) -> Post:
    """The user adds an option to a poll that was sent with `allow_adding_options`."""
    world, poll = seat.world, _open_poll(seat, message_id)
    options, text = poll.fields["options"], _checked(text, MAX_OPTION_CHARACTERS)
    if "allow_adding_options" not in poll.settings or len(options) == MAX_OPTIONS:
        raise Impossible("the poll takes no more options")
    option = {"persistent_id": str(len(options)), "text": text}
    poll.fields = poll.fields | {
        "options": [*options, option | {"added_by_user": seat.user, "addition_date": int(world.now())}]
    }
    recount(world, poll)
    added = {"option_persistent_id": option["persistent_id"], "option_text": text}
    message = seat.post(message_id).message
    notice = ApiMessage(poll_option_added=added | {"poll_message": message.embedded()})
    if message.is_topic_message:
        posting.thread(world, seat.chat, notice, message.message_thread_id, None)
    return posting.publish(world, seat.chat, seat.user, "poll_option_added", notice)


def _checked(text: str, limit: int) -> str:
    if len(text) > limit:
        raise Impossible(f"{text[:20]!r}... has {len(text)} characters, and Telegram takes {limit}")
    return format_text(text).text


def _open_poll(seat: Seat, message_id: int) -> Poll:
    seat.enter()
    poll = poll_of(seat.world, seat.post(message_id))
    if poll is None:
        raise Impossible(f"message {message_id} is not a poll")
    if poll.fields["is_closed"]:
        raise Impossible("the poll is closed")
    return poll
