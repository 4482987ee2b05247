import base64

import pytest

from tests.telegram_fake.driver import CHAT, NOT_MODIFIED, TOKEN, Bot
from tests.telegram_fake.samples import png

MIB = 1 << 20


def download(bot, file_id):
    return bot.http(f"/file/bot{bot.token}/{bot.getFile(file_id=file_id)['file_path']}").body


@pytest.mark.parametrize("data", [b"\r\n--BOUND\0\xff", bytes(range(256)) * 12_000], ids=["small", "spooled"])
def test_an_upload_can_be_reused_and_downloaded(bot, data):
    document = bot.sendDocument(chat_id=CHAT, document=("../r%C3%A9sum%C3%A9.pdf", data))["document"]
    assert (document["file_name"], document["mime_type"]) == ("résumé.pdf", "application/pdf")
    assert bot.sendDocument(chat_id=CHAT, document=document["file_id"])["document"] == document
    assert download(bot, document["file_id"]) == data


def test_a_users_file_reaches_the_bot(bot, user):
    user.SendFile(data=base64.b64encode(png(1000, 500)).decode(), name="a.png", kind="photo", caption="look")
    (message,) = bot.heard("message")
    assert [(size["width"], size["height"]) for size in message["photo"]] == [
        (90, 45),
        (320, 160),
        (800, 400),
        (1000, 500),
    ]
    assert (message["caption"], download(bot, message["photo"][-1]["file_id"])) == ("look", png(1000, 500))


@pytest.mark.parametrize(
    ("method", "params", "reason"),
    [
        ("sendPhoto", {}, "there is no photo in the request"),
        ("sendVideoNote", {"video_note": "attach://missing"}, "there is no video note in the request"),
        ("sendDocument", {"document": ("a", b"")}, "file must be non-empty"),
        ("sendDocument", {"document": ("a", b"x"), "caption": "x" * 1025}, "message caption is too long"),
        (
            "sendDocument",
            {"document": "nonsense"},
            "wrong remote file identifier specified: can't unserialize it",
        ),
        ("sendPhoto", {"photo": ("a.png", png(2100, 100))}, "PHOTO_INVALID_DIMENSIONS"),
        ("sendPhoto", {"photo": ("a.png", b'\n<svg width="1"/>')}, "IMAGE_PROCESS_FAILED"),
        ("sendPhoto", {"photo": ("a.jpg", b"<!DOCTYPE html><title>404")}, "IMAGE_PROCESS_FAILED"),
        ("sendPhoto", {"photo": ("a.jpg", b"%PDF-1.7")}, "IMAGE_PROCESS_FAILED"),
        ("sendMediaGroup", {"media": []}, "there are no messages to send"),
        ("getFile", {}, "file_id not specified"),
        ("getFile", {"file_id": "x"}, "invalid file_id"),
    ],
)
def test_a_bad_file_is_refused_in_telegrams_words(bot, method, params, reason):
    assert bot.refused(method, chat_id=CHAT, **params) == f"Bad Request: {reason}"


@pytest.mark.parametrize("name", ["pdf", "notes.nothing-known"])
def test_only_an_extension_gives_a_mime_type(bot, name):
    document = bot.sendDocument(chat_id=CHAT, document=(name, b"x"))["document"]
    assert document["mime_type"] == "application/octet-stream"


def test_a_boundary_is_found_wherever_a_large_upload_ends(bot):
    for size in range(2 * MIB - 16, 2 * MIB + 2, 3):
        assert bot.sendDocument(chat_id=CHAT, document=("a", bytes(size)))["document"]["file_size"] == size


def test_placeholder_bytes_pass_as_a_photo(bot):
    sizes = bot.sendPhoto(chat_id=CHAT, photo=("a.jpg", b"a picture"))["photo"]
    assert download(bot, sizes[-1]["file_id"]) == b"a picture"


def test_the_size_limits_hold(bot):
    assert bot.refused("sendPhoto", chat_id=CHAT, photo=("a.png", bytes(10 * MIB + 1))) == (
        "Bad Request: file of size 10485761 bytes is too big for a photo; the maximum size is 10485760 bytes"
    )
    large = bot.sendDocument(chat_id=CHAT, document=("a", bytes(20 * MIB + 1)))["document"]
    assert bot.refused("getFile", file_id=large["file_id"]) == "Bad Request: file is too big"
    assert (
        bot.refused("sendDocument", chat_id=CHAT, document=("a", bytes(52 * MIB)))
        == "Request Entity Too Large"
    )


def test_a_file_belongs_to_one_bot(fake, bot):
    file = bot.getFile(
        file_id=bot.sendDocument(chat_id=CHAT, document=("a.txt", b"mine"))["document"]["file_id"]
    )
    other = Bot(fake, "7:other")
    assert other.refused("getFile", file_id=file["file_id"]) == "Bad Request: invalid file_id"
    assert other.http(f"/file/bot{other.token}/{file['file_path']}").status == 404


def test_a_download_path_cannot_leave_the_files(bot):
    assert bot.http(f"/file/bot{TOKEN}/../harnessd.db").status == 404


def test_an_album_goes_whole_or_not_at_all(bot, user):
    photo, video = ({"type": kind, "media": "attach://file"} for kind in ("photo", "video"))
    upload = {"chat_id": CHAT, "file": ("a", b"x")}
    assert "too long" in bot.refused(
        "sendMediaGroup", media=[photo, video | {"caption": "x" * 1025}], **upload
    )
    assert "can't be mixed" in bot.refused(
        "sendMediaGroup", media=[photo, photo | {"type": "audio"}], **upload
    )
    assert user.texts() == []
    first, second = bot.sendMediaGroup(media=[photo | {"caption": "c"}, video], **upload)
    assert (first["media_group_id"], user.texts()) == (second["media_group_id"], ["c", ""])


def test_captions_and_media_can_be_edited(bot, user):
    where = {
        "chat_id": CHAT,
        "message_id": bot.sendPhoto(chat_id=CHAT, photo=("a", b"x"), caption="a")["message_id"],
    }
    assert bot.refused("editMessageCaption", caption="a", **where) == NOT_MODIFIED
    assert bot.editMessageCaption(caption="b", **where)["caption"] == "b"
    edited = bot.editMessageMedia(
        media={"type": "document", "media": "attach://new"}, new=("n.txt", b"y"), **where
    )
    assert ("photo" in edited, user.State()["messages"][0]["media"]["file_name"]) == (False, "n.txt")
