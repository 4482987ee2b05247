"""Games, and each chat's high scores."""

import re

from harnessd.telegram_fake.errors import BadRequest
from harnessd.telegram_fake.rules.media import media_content, photo_sizes
from harnessd.telegram_fake.state.file_records import Game, Scores
from harnessd.telegram_fake.state.objects import ApiMessage, JsonObject, present
from harnessd.telegram_fake.state.records import Chat
from harnessd.telegram_fake.state.world import World

SHORT_NAME = re.compile(r"\w{3,64}", re.ASCII)
_SHOWN_SCORES = 3
_PICTURE = {"width": 640, "height": 360}


def new_game(world: World, bot_id: int, short_name: str, title: str, description: str) -> Game:
    """Its photo and its animation are placeholders."""
    data = memoryview(short_name.encode())
    photo = world.files.add(data, "photo", bot_id, "game.jpg", "image/jpeg", dict(_PICTURE))
    animation = world.files.add(data, "animation", bot_id, "game.mp4", "video/mp4", dict(_PICTURE))
    fields = {
        "title": title or short_name,
        "description": description or f"The game {short_name}",
        "photo": photo_sizes(photo),
    }
    game = Game(
        f"{bot_id}:{short_name}", fields | {"animation": media_content(animation, "animation").animation}
    )
    world.storage.save(game)
    return game


def find_game(world: World, bot_id: int, short_name: str) -> Game:
    """Any name is a game, until a test has set up one for this bot."""
    game = world.storage.get(Game, f"{bot_id}:{short_name}")
    if game is None and (world.profile(bot_id).has_games or not SHORT_NAME.fullmatch(short_name)):
        raise BadRequest("wrong game short name specified")
    return game or new_game(world, bot_id, short_name, "", "")


def game_content(world: World, game: Game, chat: Chat | None) -> ApiMessage:
    """Its text is the top of the chat's table."""
    table = high_scores(world, scores_of(world, str(game.key), chat))[:_SHOWN_SCORES] if chat else []
    lines = [f"{row['position']}. {row['user'].first_name} - {row['score']}" for row in table]
    return ApiMessage(game=game.fields | present(text="\n".join(["Top Players", *lines]) if lines else ""))


def play_button(game: Game) -> JsonObject:
    return {"text": f"Play {game.fields['title']}", "callback_game": {}}


def scores_of(world: World, game_key: str, chat: Chat) -> Scores:
    key = f"{game_key}:{chat.serial}"
    return world.storage.get(Scores, key) or Scores(key)


def high_scores(world: World, scores: Scores) -> list[JsonObject]:
    ranked = sorted(scores.by_user.items(), key=lambda item: -item[1])
    return [
        {"position": position, "user": world.user(user_id), "score": score}
        for position, (user_id, score) in enumerate(ranked, 1)
    ]
