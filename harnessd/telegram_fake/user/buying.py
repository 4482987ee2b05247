"""A user buys paid media, and manages a subscription."""

from typing import Literal

from harnessd.telegram_fake.errors import Impossible
from harnessd.telegram_fake.rules import checkout
from harnessd.telegram_fake.rules.posting import new_id
from harnessd.telegram_fake.state.objects import present
from harnessd.telegram_fake.state.query_records import Charge
from harnessd.telegram_fake.user.actions import action
from harnessd.telegram_fake.user.seat import Seat

_STATES = {"cancel": "canceled", "resume": "active", "fail": "failed"}


@action()
def buy(seat: Seat, message_id: int) -> None:
    """The user buys paid media. The bot hears of it if it gave a payload."""
    seat.enter()
    post = seat.post(message_id)
    sale, media = post.sale, post.message.paid_media
    if not (sale and media):
        raise Impossible(f"message {message_id} is not paid media")
    if seat.user.id in sale.buyers:
        raise Impossible(f"user {seat.user.id} has bought it already")
    sale.buyers.add(seat.user.id)
    seat.world.storage.save_post(post)
    seat.turn_to(sale.bot)
    if seat.chat.type != "channel":  # there the channel gets the stars
        partner = {
            "transaction_type": "paid_media_payment",
            "user": seat.user,
            "paid_media": media["paid_media"],
        }
        partner |= present(paid_media_payload=sale.payload)
        checkout.record_stars(seat.world, sale.bot, new_id(), media["star_count"], "source", partner)
    if sale.payload:
        bought = {"from": seat.user, "paid_media_payload": sale.payload}
        seat.world.emit(seat.bot, "purchased_paid_media", bought, f"purchase:{seat.user.id}")


@action("subscription")
def change_subscription(
    seat: Seat, change: Literal["renew", "cancel", "resume", "fail"], charge_id: str
) -> int | None:
    """The user's subscription is charged for its next 30 days, is canceled or resumed, or fails to be charged.

    change: what happens
    charge_id: that of its first payment
    """
    world, charge = seat.world, seat.world.storage.get(Charge, charge_id)
    if not (charge and charge.user == seat.user.id and "is_first_recurring" in charge.payment):
        raise Impossible(f"{charge_id} did not start a subscription of user {seat.user.id}")
    if charge.canceled_by != ({"user"} if change == "resume" else set()):
        who = " and the ".join(sorted(charge.canceled_by))
        raise Impossible(
            f"the subscription was canceled by the {who}" if who else "the subscription is active"
        )
    seat.turn_to(charge.bot)
    if change == "renew":
        return checkout.renew(world, charge)
    charge.canceled_by = {"user"} if change == "cancel" else set()
    world.storage.save(charge)
    update = {
        "user": seat.user,
        "invoice_payload": charge.payment["invoice_payload"],
        "state": _STATES[change],
    }
    world.emit(seat.bot, "subscription", update, f"purchase:{seat.user.id}")
    return None
