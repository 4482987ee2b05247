"""Dice of every kind."""

import random

from harnessd.telegram_fake.state.objects import JsonObject

DEFAULT_DICE = "🎲"
FACES = {DEFAULT_DICE: 6, "🎯": 6, "🎳": 6, "🏀": 5, "⚽": 5, "🎰": 64}


def roll(emoji: str) -> JsonObject:
    """An emoji that is no dice rolls the ordinary one."""
    emoji = emoji.replace("\ufe0f", "")
    emoji = emoji if emoji in FACES else DEFAULT_DICE
    return {"emoji": emoji, "value": random.randint(1, FACES[emoji])}
