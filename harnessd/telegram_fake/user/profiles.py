"""A user chooses what their profile shows."""

from harnessd.telegram_fake.errors import Impossible
from harnessd.telegram_fake.rules.media import media_content, store_upload
from harnessd.telegram_fake.user.actions import action
from harnessd.telegram_fake.user.seat import Seat
from harnessd.telegram_fake.wire.multipart import Upload


@action("profile-audio")
def add_profile_audio(seat: Seat, data: Upload, *, name: str = "audio.mp3") -> None:
    """The user adds music to their profile.

    data (FILE): the music
    name: its file name
    """
    file = store_upload(seat.world.files, data.named(name), "audio", seat.bot.key, {})
    profile = seat.world.profile(seat.user.id)
    profile.audios.insert(0, media_content(file, "audio").audio or {})
    seat.world.storage.save(profile)


@action()
def show_gift(seat: Seat, owned_gift_id: str, shown: bool = True) -> None:
    """The user shows a gift on their profile, as they do at first, or hides it.

    owned_gift_id (ID): as `profile` prints it
    shown: off hides it
    """
    profile = seat.world.profile(seat.user.id)
    owned = next((each for each in profile.gifts if each["owned_gift_id"] == owned_gift_id), None)
    if owned is None:
        raise Impossible(
            f"user {seat.user.id} has no gift {owned_gift_id}", "See them with: harnessctl profile"
        )
    if shown:
        owned["is_saved"] = True
    else:
        owned.pop("is_saved", None)
    seat.world.storage.save(profile)
