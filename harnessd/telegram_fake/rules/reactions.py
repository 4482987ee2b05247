"""The emoji that Telegram offers as reactions, and their tally on a message."""

from collections import Counter

from harnessd.telegram_fake.state.objects import JsonObject
from harnessd.telegram_fake.state.records import Post

_EMOJI = (
    "❤ 👍 👎 🔥 🥰 👏 😁 🤔 🤯 😱 🤬 😢 🎉 🤩 🤮 💩 🙏 👌 🕊 🤡 🥱 🥴 😍 🐳 ❤\u200d🔥 🌚 🌭 "
    "💯 🤣 ⚡ 🍌 🏆 💔 🤨 😐 🍓 🍾 "
    "💋 🖕 😈 😴 😭 🤓 👻 👨\u200d💻 👀 🎃 🙈 😇 😨 🤝 ✍ 🤗 🫡 🎅 🎄 ☃ 💅 🤪 🗿 🆒 💘 🙉 🦄 😘 💊 🙊 😎 👾 "
    "🤷\u200d♂ 🤷 🤷\u200d♀ 😡"
)
REACTION_EMOJI = frozenset(_EMOJI.split())


def emoji_reaction(emoji: str) -> JsonObject | None:
    bare = emoji.replace("\ufe0f", "")
    return {"type": "emoji", "emoji": bare} if bare in REACTION_EMOJI else None


def tally(post: Post) -> list[tuple[str, int]]:
    return Counter(
        reaction["emoji"] for chosen in post.reactions.values() for reaction in chosen
    ).most_common()
