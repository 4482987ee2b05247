"""A purchase: the shipping query if the price depends on it, the pre-checkout query, the payment."""

import secrets

from harnessd.telegram_fake.rules.posting import new_id, publish
from harnessd.telegram_fake.rules.queries import ask, settle
from harnessd.telegram_fake.state.objects import ApiMessage, JsonObject, present
from harnessd.telegram_fake.state.query_records import Charge, Query
from harnessd.telegram_fake.state.records import Invoice, Place
from harnessd.telegram_fake.state.world import World

STARS = "XTR"
SUBSCRIPTION_SECONDS = 30 * 86_400  # the only period that Telegram offers
PHONE_NUMBER = "15555550100"  # all users share it
_ADDRESS = {
    "country_code": "US",
    "state": "CA",
    "city": "Testville",
    "street_line1": "1 Example Street",
    "street_line2": "",
    "post_code": "90001",
}


def begin(world: World, invoice: Invoice, buyer: int, place: Place, shipping_option: str, tip: int) -> str:
    """The id of the query whose answer will be the outcome."""
    query = Query(new_id(), "pre_checkout", invoice.bot, buyer, place, world.now(), invoice=invoice)
    query.amount = invoice.amount + tip
    if not invoice.is_flexible:
        return ask(world, query, _terms(world, query))
    query.kind, query.text = "shipping", shipping_option
    return ask(world, query, {"invoice_payload": invoice.payload, "shipping_address": _ADDRESS})


def choose_shipping(world: World, shipping: Query, prices: dict[str, int]) -> None:
    """The buyer takes the option asked for, or else the first."""
    option = shipping.text or next(iter(prices))
    if option not in prices:
        decline(world, shipping, f"the bot offers no shipping option {option!r}, only: {', '.join(prices)}")
        return
    shipping.is_answered = True
    world.storage.save(shipping)
    query = Query(new_id(), "pre_checkout", shipping.bot, shipping.user, shipping.place, world.now())
    query.invoice, query.origin = shipping.invoice, str(shipping.key)
    query.text, query.amount = option, shipping.amount + prices[option]
    ask(world, query, _terms(world, query))


def decline(world: World, query: Query, reason: str) -> None:
    _conclude(world, query, {"ok": False, "error_message": reason})


def complete(world: World, query: Query) -> None:
    assert query.invoice
    charge_id = secrets.token_urlsafe(24)
    payment = _terms(world, query) | {
        "telegram_payment_charge_id": charge_id,
        "provider_payment_charge_id": f"{query.user}_{query.key}",
    }
    if query.invoice.subscription_period:
        expires = int(world.now()) + SUBSCRIPTION_SECONDS
        payment |= {"subscription_expiration_date": expires, "is_recurring": True, "is_first_recurring": True}
    charge = Charge(charge_id, query.bot, query.user, payment)
    world.storage.save(charge)
    message_id = _record(
        world, charge, "source", "successful_payment", ApiMessage(successful_payment=payment)
    )
    order = _terms(world, query).get("order_info", {})
    passed_on = {name: order[name] for name in sorted(query.invoice.for_provider)}
    outcome = {"ok": True, "message_id": message_id, "charge_id": charge_id}
    _conclude(world, query, outcome | present(sent_to_provider=passed_on))


def renew(world: World, first: Charge) -> int:
    """Charge a subscription for its next period, with no pre-checkout query. Returns the notice's message id."""
    first.payment["subscription_expiration_date"] += SUBSCRIPTION_SECONDS
    payment = first.payment | {"telegram_payment_charge_id": secrets.token_urlsafe(24)}
    del payment["is_first_recurring"]
    charge = Charge(payment["telegram_payment_charge_id"], first.bot, first.user, payment)
    world.storage.save(first)
    world.storage.save(charge)
    return _record(world, charge, "source", "successful_payment", ApiMessage(successful_payment=payment))


def record_stars(
    world: World, bot_id: int, entry_id: str, amount: int, direction: str, partner: JsonObject
) -> None:
    """`direction` is "source" for stars that the bot gets, and "receiver" for those that it pays."""
    profile = world.profile(bot_id)
    entry = {"id": entry_id, "amount": amount, "date": int(world.now())}
    profile.star_transactions.append(entry | {direction: {"type": "user"} | partner})
    world.storage.save(profile)


def star_balance(world: World, bot_id: int) -> int:
    entries = world.profile(bot_id).star_transactions
    return sum(entry["amount"] if "source" in entry else -entry["amount"] for entry in entries)


def refund(world: World, charge: Charge) -> None:
    charge.refunded = True
    world.storage.save(charge)
    names = ("currency", "total_amount", "invoice_payload", "telegram_payment_charge_id")
    notice = ApiMessage(refunded_payment={name: charge.payment[name] for name in names})
    _record(world, charge, "receiver", "refunded_payment", notice)


def _record(world: World, charge: Charge, direction: str, kind: str, notice: ApiMessage) -> int:
    """Record a Star transaction for the bot, and post the notice in the buyer's private chat."""
    bot, buyer = world.bot(charge.bot), world.user(charge.user)
    chat = world.private_chat(bot, charge.user)
    assert buyer and chat
    if charge.payment["currency"] == STARS:
        payment = charge.payment
        partner = {
            "transaction_type": "invoice_payment",
            "user": buyer,
            "invoice_payload": payment["invoice_payload"],
        }
        partner |= present(subscription_period=payment.get("is_recurring") and SUBSCRIPTION_SECONDS)
        record_stars(world, bot.key, str(charge.key), payment["total_amount"], direction, partner)
    chat.started = True
    world.storage.save(chat)
    return publish(world, chat, bot.user if charge.refunded else buyer, kind, notice).message.message_id


def _conclude(world: World, query: Query, outcome: JsonObject) -> None:
    settle(world, query, outcome)
    if origin := world.storage.get(Query, query.origin):
        settle(world, origin, outcome)


def _terms(world: World, query: Query) -> JsonObject:
    invoice, buyer = query.invoice, world.user(query.user)
    assert invoice and buyer
    known = {
        "name": buyer.first_name,
        "phone_number": PHONE_NUMBER,
        "email": f"user{buyer.id}@example.org",
        "shipping_address": _ADDRESS,
    }
    order = {name: value for name, value in known.items() if name in invoice.needs}
    terms = {"currency": invoice.currency, "total_amount": query.amount, "invoice_payload": invoice.payload}
    return terms | present(shipping_option_id=query.text, order_info=order)
