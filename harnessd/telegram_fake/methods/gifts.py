"""Gifts. The catalogue is made up: an unlimited gift, a limited one, and one that can be upgraded."""

from collections.abc import Callable

import msgspec

from harnessd.telegram_fake.errors import BadRequest
from harnessd.telegram_fake.markup import finish
from harnessd.telegram_fake.methods.accounts import page_of
from harnessd.telegram_fake.methods.call import Call, method
from harnessd.telegram_fake.methods.contents import read_markup
from harnessd.telegram_fake.rules.checkout import record_stars, star_balance
from harnessd.telegram_fake.rules.posting import new_id
from harnessd.telegram_fake.rules.stickers import built_in
from harnessd.telegram_fake.state.account_records import Profile
from harnessd.telegram_fake.state.objects import JsonObject, present

MAX_TEXT_CHARACTERS = 128
TRANSFER_PRICE = 25
_LIMITED = {"total_count": 1000, "remaining_count": 500}
_CATALOGUE = (
    {"star_count": 15},
    {"star_count": 25} | _LIMITED,
    {"star_count": 50, "upgrade_star_count": 25} | _LIMITED,
)
_COLORS = {"center_color": 0x6FB9F0, "edge_color": 0x3A7BD5, "symbol_color": 0x1F4E8C, "text_color": 0xFFFFFF}
# What each filter leaves out.
_FILTERS: dict[str, Callable[[JsonObject], object]] = {
    "exclude_unsaved": lambda owned: not owned.get("is_saved"),
    "exclude_saved": lambda owned: owned.get("is_saved"),
    "exclude_unlimited": lambda owned: _class_of(owned) == "unlimited",
    "exclude_limited": lambda owned: _class_of(owned) == "limited",
    "exclude_limited_upgradable": lambda owned: _class_of(owned) == "limited" and "can_be_upgraded" in owned,
    "exclude_limited_non_upgradable": lambda owned: (
        _class_of(owned) == "limited" and "can_be_upgraded" not in owned
    ),
    "exclude_unique": lambda owned: _class_of(owned) == "unique",
    "exclude_from_blockchain": lambda owned: owned["gift"].get("is_from_blockchain"),
}
_PREMIUM_PRICES = {3: 1000, 6: 1500, 12: 2500}  # by months


@method("getAvailableGifts")
def get_available_gifts(call: Call) -> JsonObject:
    offered = zip(built_in(call.world, "Gifts"), _CATALOGUE, strict=False)
    return {
        "gifts": [
            {"id": str(number), "sticker": sticker} | terms
            for number, (sticker, terms) in enumerate(offered, 1)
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
    prepaid = gift.get("upgrade_star_count") if params.flag("pay_for_upgrade") else 0
    if prepaid is None:
        raise BadRequest("STARGIFT_UPGRADE_UNAVAILABLE")
    owned = {
        "type": "regular",
        "gift": gift,
        "sender_user": call.bot.user,
        "convert_star_count": gift["star_count"],
    }
    owned |= note | present(can_be_upgraded="upgrade_star_count" in gift, prepaid_upgrade_star_count=prepaid)
    _check_accepted(call, chat.id, f"{_class_of(owned)}_gifts")
    if user := call.world.user(chat.id):
        partner = {"transaction_type": "gift_purchase", "user": user}
    else:
        partner = {"type": "chat", "chat": call.world.ref(chat)}
    _spend(call, gift["star_count"] + prepaid, partner | {"gift": gift})
    return _give(call, chat.id, owned)


@method("giftPremiumSubscription")
def gift_premium_subscription(call: Call) -> bool:
    user, months, price = call.user(), call.params.integer("month_count"), call.params.integer("star_count")
    _note(call)
    if _PREMIUM_PRICES.get(months) != price:
        raise BadRequest("wrong Premium subscription price specified")
    _check_accepted(call, user.id, "premium_subscription")
    _spend(
        call,
        price,
        {"transaction_type": "premium_purchase", "user": user, "premium_subscription_duration": months},
    )
    if person := call.world.person(user.id):
        person.user = msgspec.structs.replace(user, is_premium=True)
        call.world.storage.save(person)
    return True


method("getUserGifts")(lambda call: _listed(call, call.user().id))
method("getChatGifts")(lambda call: _listed(call, call.chat("read").id))
method("getBusinessAccountGifts")(
    lambda call: _listed(call, call.business("can_view_gifts_and_stars").owner, is_managed=True)
)


@method("upgradeGift")
def upgrade_gift(call: Call) -> bool:
    profile, owned = _owned_gift(call, "can_transfer_and_upgrade_gifts")
    if "can_be_upgraded" not in owned:
        raise BadRequest(
            "STARGIFT_ALREADY_UPGRADED" if owned["type"] == "unique" else "STARGIFT_UPGRADE_UNAVAILABLE"
        )
    gift, number = owned["gift"], call.world.storage.next_serial()
    _pay_fee(call, 0 if "prepaid_upgrade_star_count" in owned else gift["upgrade_star_count"], "upgrade")
    part = {"name": "Plain", "rarity_per_mille": 1000}
    unique = {"gift_id": gift["id"], "base_name": "Cake", "name": f"Cake-{number}", "number": number}
    unique |= dict.fromkeys(("model", "symbol"), part | {"sticker": gift["sticker"]}) | {
        "backdrop": part | {"colors": _COLORS}
    }
    details = call.params.flag("keep_original_details") and present(
        sender_user=owned["sender_user"], text=owned.get("text")
    )
    upgraded: JsonObject = {
        name: owned[name]
        for name in ("owned_gift_id", "sender_user", "send_date", "is_saved")
        if name in owned
    }
    upgraded |= {
        "type": "unique",
        "gift": unique,
        "can_be_transferred": True,
        "transfer_star_count": TRANSFER_PRICE,
    }
    profile.gifts[profile.gifts.index(owned)] = upgraded | present(original_details=details)
    call.world.storage.save(profile)
    return True


@method("transferGift")
def transfer_gift(call: Call) -> bool:
    receiver = call.plain_chat_id("new_owner_chat_id")
    profile, owned = _owned_gift(call, "can_transfer_and_upgrade_gifts")
    if call.world.chat(call.bot, receiver) is None:
        raise BadRequest("have no access to the new gift owner")
    if owned["type"] != "unique":
        raise BadRequest("STARGIFT_NOT_UNIQUE")
    _check_accepted(call, receiver, "unique_gifts")
    _pay_fee(call, TRANSFER_PRICE, "transfer")
    profile.gifts.remove(owned)
    call.world.storage.save(profile)
    return _give(call, receiver, owned | {"sender_user": call.world.user(int(profile.key))})


@method("convertGiftToStars")
def convert_gift_to_stars(call: Call) -> bool:
    profile, owned = _owned_gift(call, "can_convert_gifts_to_stars")
    if owned["type"] == "unique":
        raise BadRequest("STARGIFT_ALREADY_UPGRADED")
    profile.gifts.remove(owned)
    record_stars(
        call.world, int(profile.key), new_id(), owned["convert_star_count"], "source", {"type": "other"}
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


def _pay_fee(call: Call, price: int, purpose: str) -> None:
    """From the business account's stars. The bot must name the price."""
    offered = max(0, call.params.integer("star_count"))
    if offered != price:
        raise BadRequest(f"wrong {purpose} price specified" if offered else "PAYMENT_REQUIRED")
    if price:
        _spend(call, price, {"type": "other"}, call.business("can_transfer_stars").owner)


def _class_of(owned: JsonObject) -> str:
    if owned["type"] == "unique":
        return "unique"
    return "limited" if "total_count" in owned["gift"] else "unlimited"


def _check_accepted(call: Call, receiver: int, gift_type: str) -> None:
    if not call.world.profile(receiver).shown.get("accepted_gift_types", {}).get(gift_type, True):
        raise BadRequest("USER_DISALLOWED_STARGIFTS")


def _give(call: Call, receiver: int, owned: JsonObject) -> bool:
    profile = call.world.profile(receiver)
    profile.gifts.insert(
        0, owned | {"owned_gift_id": new_id(), "send_date": int(call.world.now()), "is_saved": True}
    )
    call.world.storage.save(profile)
    return True


def _listed(call: Call, owner: int, *, is_managed: bool = False) -> JsonObject:
    """Only a bot that manages the account sees its gifts' ids, and the gifts that are not on its profile."""
    params = call.params
    filters = [
        test
        for name, test in _FILTERS.items()
        if params.flag(name) or (name == "exclude_unsaved" and not is_managed)
    ]
    hidden = ("original_details",) if is_managed else ("original_details", "owned_gift_id")
    gifts = [
        {name: value for name, value in owned.items() if name not in hidden}
        for owned in call.world.profile(owner).gifts
        if not any(leaves_out(owned) for leaves_out in filters)
    ]
    if params.flag("sort_by_price"):
        gifts.sort(key=lambda owned: -owned["gift"].get("star_count", float("inf")))
    page = page_of(call, gifts)
    end = max(0, params.integer("offset")) + len(page)
    return {"total_count": len(gifts), "gifts": page} | present(next_offset=end < len(gifts) and str(end))


def _owned_gift(call: Call, right: str) -> tuple[Profile, JsonObject]:
    profile = call.world.profile(call.business(right).owner)
    for owned in profile.gifts:
        if owned["owned_gift_id"] == call.params.text("owned_gift_id"):
            return profile, owned
    raise BadRequest("STARGIFT_NOT_FOUND")
