"""The terms of a post that is suggested in a channel's direct messages."""

from harnessd.telegram_fake.errors import BadRequest
from harnessd.telegram_fake.state.objects import JsonObject, present
from harnessd.telegram_fake.state.world import World

_LEAD_SECONDS = (300, 2_678_400)
# For each currency: the amounts that it allows, and its name in the refusal.
PRICES = {
    "XTR": (range(5, 100_001), "Telegram Stars"),
    "TON": (range(10**7, 10**13 + 1, 10**7), "Gram cents"),
}


def pending_post(world: World, currency: str, amount: int, send_date: int) -> JsonObject:
    """A SuggestedPostInfo."""
    if amount and amount not in PRICES[currency][0]:
        raise BadRequest(f"invalid amount of {PRICES[currency][1]} specified")
    check_send_date(world, send_date, _LEAD_SECONDS[0])
    return {"state": "pending"} | present(
        price=amount and {"currency": currency, "amount": amount}, send_date=send_date
    )


def check_send_date(world: World, send_date: int, least_lead: int = 0) -> None:
    if send_date and not least_lead <= send_date - int(world.now()) <= _LEAD_SECONDS[1]:
        raise BadRequest("invalid post send date specified")
