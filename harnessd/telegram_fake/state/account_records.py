"""The records of what a bot or a user has besides chats: a profile, stories and business connections."""

from harnessd.telegram_fake.state.objects import JsonObject
from harnessd.telegram_fake.state.records import Record, Value


class Story(Value):
    id: int
    bot: int
    content: JsonObject  # the photo or the video, the caption and the areas
    until: int
    post_to_chat_page: bool
    protect_content: bool
    reposted_from: JsonObject | None = None


class Profile(Record):
    """A bot's or a user's texts, photos and settings. Kept out of Bot, because that is written on every call."""

    commands: dict[str, list[JsonObject]] = {}  # by scope and language
    texts: dict[str, str] = {}  # by field and language
    menu_buttons: dict[int, JsonObject] = {}  # by chat; 0 is the default
    default_rights: dict[str, frozenset[str]] = {}  # by chat type
    star_transactions: list[JsonObject] = []
    photos: list[list[JsonObject]] = []  # newest first
    gifts: list[JsonObject] = []
    stories: dict[int, Story] = {}
    audios: list[JsonObject] = []  # newest first
    show_gift_button: bool = False
    shown: JsonObject = {}  # further fields of getChat
    connections: dict[int, str] = {}  # a bot's business connections, by their owners
    managed: dict[int, JsonObject] = {}  # by managed bot: its access settings
    token_number: int = 0  # of a managed bot: how often its token was replaced
    has_games: bool = False

    def shown_stories(self, now: float) -> dict[int, Story]:
        return {key: each for key, each in self.stories.items() if each.post_to_chat_page or now < each.until}


class Business(Record):
    """A business connection."""

    bot: int
    owner: int
    date: int
    rights: frozenset[str]
    is_enabled: bool = True
    last_message_id: int = 0
    chats: dict[int, int] = {}  # each customer's chat, by its key
