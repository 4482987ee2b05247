"""Sending games, and keeping their scores."""

from harnessd.telegram_fake.errors import BadRequest
from harnessd.telegram_fake.methods.call import Access, Call, method
from harnessd.telegram_fake.methods.editing import inline_message
from harnessd.telegram_fake.methods.sending import find_target, send
from harnessd.telegram_fake.rules.games import find_game, game_content, high_scores, play_button, scores_of
from harnessd.telegram_fake.rules.posting import revise
from harnessd.telegram_fake.state.file_records import Game
from harnessd.telegram_fake.state.objects import ApiMessage, JsonObject
from harnessd.telegram_fake.state.records import Chat, Keyboard, Post

_TOP = 3
_NEIGHBOURS = 2


@method("sendGame")
def send_game(call: Call) -> ApiMessage:
    short_name = call.params.required("game_short_name")
    target = find_target(call)
    if target.chat.type == "channel":
        raise BadRequest("BOT_GAMES_DISABLED")
    game = find_game(call.world, call.bot.key, short_name)
    target.keyboard = target.keyboard or Keyboard("inline", [[play_button(game)]])
    post = send(call, target, "game", game_content(call.world, game, target.chat))
    post.game = str(game.key)
    return post.message


@method("setGameScore")
def set_game_score(call: Call) -> ApiMessage | bool:
    world, params = call.world, call.params
    params.user_id()
    chat, post, game = _game_message(call, "edit", "message to set game score", "game score can't be set")
    user, score = call.user(), params.integer("score")
    if score < 0:
        raise BadRequest("SCORE_INVALID")
    scores = scores_of(world, post.game, chat)
    old = scores.by_user.get(user.id, 0)
    if score == old or (score < old and not params.flag("force")):
        raise BadRequest("BOT_SCORE_NOT_MODIFIED")
    # Taken out first, so that of two equal scores the earlier ranks higher. A score of 0 leaves the table.
    scores.by_user.pop(user.id, None)
    scores.by_user |= {user.id: score} if score else {}
    world.storage.save(scores)
    if not params.flag("disable_edit_message", not params.flag("edit_message", True)):
        post.message.replace_content(game_content(world, game, chat))
        revise(world, chat, post)
    return not params.has("chat_id") or post.message


@method("getGameHighScores")
def get_game_high_scores(call: Call) -> list[JsonObject]:
    """The top three, and the user with two neighbours on each side."""
    call.params.user_id()
    chat, post, _ = _game_message(call, "read", "message to get game high scores", "MESSAGE_ID_INVALID")
    table, user = high_scores(call.world, scores_of(call.world, post.game, chat)), call.user()
    own = next((row["position"] for row in table if row["user"].id == user.id), 0)
    return [row for row in table if row["position"] <= _TOP or abs(row["position"] - own) <= _NEIGHBOURS]


def _game_message(call: Call, access: Access, purpose: str, complaint: str) -> tuple[Chat, Post, Game]:
    if call.params.has("chat_id") or call.params.integer("message_id") > 0:
        chat = call.chat(access)
        post = call.post(chat, purpose)
    else:
        chat, post = inline_message(call)
    game = call.world.storage.get(Game, post.game) if post.game.startswith(f"{call.bot.key}:") else None
    if game is None:
        raise BadRequest(complaint)
    return chat, post, game
