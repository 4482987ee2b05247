"""Gifts. The catalogue is made up and small, and nothing in it can be upgraded or transferred."""

from harnessd.telegram_fake.errors import BadRequest
from harnessd.telegram_fake.markup import finish
from harnessd.telegram_fake.methods.accounts import page_of
from harnessd.telegram_fake.methods.call import Call, method
from harnessd.telegram_fake.methods.contents import read_markup
from harnessd.telegram_fake.rules.checkout import record_stars, star_balance
from harnessd.telegram_fake.rules.posting import new_id
from harnessd.telegram_fake.rules.stickers import built_in
from harnessd.telegram_fake.state.objects import JsonObject, present
from harnessd.telegram_fake.state.records import Profile

MAX_TEXT_CHARACTERS = 128
_PRICES = (15, 25, 50)
_PREMIUM_PRICES = {3: 1000, 6: 1500, 12: 2500}  # by months


@method("getAvailableGifts")
def get_available_gifts(call: Call) -> JsonObject:
    offered = zip(built_in(call.world, "Gifts"), _PRICES, strict=False)
    return {
        "gifts": [
            {"id": str(number), "sticker": sticker, "star_count": price}
            for number, (sticker, price) in enumerate(offered, 1)
        ]
    }


@method("sendGift")
def send_gift(call: Call) -> bool:
    params, note = call.params, _note(call)
    chat = call.chat("read") if params.has("chat_id") else call.find_chat(call.user().id, "read")
    gift = next(
        (gift for gift in get_available_gifts(call)["gifts"] if gift["id"] == params.text("gift_id")), None
    )
    if gift is None:
        raise BadRequest("STARGIFT_INVALID")
    if params.flag("pay_for_upgrade"):
        raise BadRequest("STARGIFT_UPGRADE_UNAVAILABLE")
    if user := call.world.user(chat.id):
        _spend(call, gift["star_count"], {"transaction_type": "gift_purchase", "user": user, "gift": gift})
    else:
        _spend(call, gift["star_count"], {"type": "chat", "chat": call.world.ref(chat), "gift": gift})
    owned = {"type": "regular", "gift": gift, "owned_gift_id": new_id(), "sender_user": call.bot.user}
    profile = call.world.profile(chat.id)
    profile.gifts.insert(0, owned | {"send_date": int(call.world.now()), "is_saved": True} | note)
    call.world.storage.save(profile)
    return True


@method("giftPremiumSubscription")
def gift_premium_subscription(call: Call) -> bool:
    user, months, price = call.user(), call.params.integer("month_count"), call.params.integer("star_count")
    _note(call)
    if _PREMIUM_PRICES.get(months) != price:
        raise BadRequest("wrong purchase price specified")
    _spend(
        call,
        price,
        {"transaction_type": "premium_purchase", "user": user, "premium_subscription_duration": months},
    )
    return True


method("getUserGifts")(lambda call: _owned(call, call.user().id))
method("getChatGifts")(lambda call: _owned(call, call.chat("read").id))
method("getBusinessAccountGifts")(lambda call: _owned(call, call.business("can_view_gifts_and_stars").owner))


@method("convertGiftToStars")
def convert_gift_to_stars(call: Call) -> bool:
    profile, owned = owned_gift(call, "can_convert_gifts_to_stars")
    profile.gifts.remove(owned)
    record_stars(
        call.world, int(profile.key), new_id(), owned["gift"]["star_count"], "source", {"type": "other"}
    )
    call.world.storage.save(profile)
    return True


@method("getBusinessAccountStarBalance")
def get_business_account_star_balance(call: Call) -> JsonObject:
    return {"amount": star_balance(call.world, call.business("can_view_gifts_and_stars").owner)}


@method("transferBusinessAccountStars")
def transfer_business_account_stars(call: Call) -> bool:
    owner, amount = call.business("can_transfer_stars").owner, call.params.integer("star_count")
    if amount <= 0:
        raise BadRequest("invalid amount of Telegram Stars specified")
    _spend(call, amount, {"type": "other"}, owner)
    partner = {"transaction_type": "business_account_transfer", "user": call.world.user(owner)}
    record_stars(call.world, call.bot.key, new_id(), amount, "source", partner)
    return True


def _note(call: Call) -> JsonObject:
    note = finish(read_markup(call.params, "text", "text_parse_mode", "text_entities"), allow_empty=True)
    if len(note.text) > MAX_TEXT_CHARACTERS:
        raise BadRequest("MESSAGE_TOO_LONG")
    return present(text=note.text, entities=note.entities)


def _spend(call: Call, amount: int, partner: JsonObject, payer: int = 0) -> None:
    if star_balance(call.world, payer or call.bot.key) < amount:
        raise BadRequest("BALANCE_TOO_LOW")
    record_stars(call.world, payer or call.bot.key, new_id(), amount, "receiver", partner)


def _owned(call: Call, owner: int) -> JsonObject:
    """Every gift here is unlimited and saved, so only those two filters matter."""
    params, gifts = call.params, call.world.profile(owner).gifts
    if params.flag("exclude_unlimited") or params.flag("exclude_saved"):
        gifts = []
    if params.flag("sort_by_price"):
        gifts = sorted(gifts, key=lambda owned: -owned["gift"]["star_count"])
    page = page_of(call, gifts)
    end = max(0, params.integer("offset")) + len(page)
    return {"total_count": len(gifts), "gifts": page} | present(next_offset=end < len(gifts) and str(end))


def owned_gift(call: Call, right: str) -> tuple[Profile, JsonObject]:
    profile = call.world.profile(call.business(right).owner)
    for owned in profile.gifts:
        if owned["owned_gift_id"] == call.params.text("owned_gift_id"):
            return profile, owned
    raise BadRequest("STARGIFT_NOT_FOUND")
