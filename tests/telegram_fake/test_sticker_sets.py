import pytest

from tests.telegram_fake.driver import BOT_ID, CHAT, Bot
from tests.telegram_fake.samples import picture, png

NAME = f"pack_by_fake{BOT_ID}_bot"


def sticker(emoji="😀", **more):
    return {"sticker": "attach://file", "format": "static", "emoji_list": [emoji]} | more


def new_set(**changes):
    usual = {
        "user_id": CHAT,
        "name": NAME,
        "title": "Pack",
        "stickers": [sticker()],
        "file": ("a.png", png(512, 300)),
    }
    return usual | changes


def test_a_set_keeps_its_changes_and_its_stickers_name_it(bot, fake):
    bot.createNewStickerSet(**new_set(stickers=[sticker("🍎"), sticker("🍌"), sticker("🍒")]))
    apple, banana, cherry = (each["file_id"] for each in bot.getStickerSet(name=NAME.upper())["stickers"])
    bot.setStickerPositionInSet(sticker=cherry, position=0)
    bot.deleteStickerFromSet(sticker=banana)
    bot.setStickerEmojiList(sticker=apple, emoji_list=["🍏"])
    assert [each["emoji"] for each in bot.getStickerSet(name=NAME)["stickers"]] == ["🍒", "🍏"]
    sent = bot.sendSticker(chat_id=CHAT, sticker=apple)["sticker"]
    assert (sent["set_name"], sent["emoji"], sent["height"]) == (NAME, "🍏", 300)
    assert bot.refused("createNewStickerSet", **new_set()).endswith("name is already occupied")
    assert Bot(fake, "77:other").refused("deleteStickerSet", name=NAME).endswith("STICKERSET_INVALID")
    bot.deleteStickerSet(name=NAME)
    assert bot.refused("getStickerSet", name=NAME).endswith("STICKERSET_INVALID")


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"name": "pack"}, "invalid sticker set name is specified"),
        ({"stickers": [sticker("smile")]}, "expected a Unicode emoji"),
        ({"file": ("a.png", png(500, 300))}, "STICKER_PNG_DIMENSIONS"),
        ({"file": ("a.jpg", picture(512, 512, "JPEG"))}, "STICKER_PNG_NOPNG"),
        ({"sticker_type": "custom_emoji"}, "STICKER_PNG_DIMENSIONS"),
        ({"stickers": [sticker(format="animated")], "file": ("a.tgs", b"x" * 70_000)}, "file is too big"),
    ],
)
def test_a_bad_set_is_refused_and_not_created(bot, changes, reason):
    assert bot.refused("createNewStickerSet", **new_set(**changes)).endswith(reason)
    assert bot.call("getStickerSet", name=NAME).status == 400
