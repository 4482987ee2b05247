"""Invoices, the bot's part in a checkout, and its stars."""

import re
import secrets

from harnessd.telegram_fake.errors import BadRequest, LateRefusal, parsing
from harnessd.telegram_fake.markup import clean_string, exact_integer
from harnessd.telegram_fake.methods.accounts import page_of
from harnessd.telegram_fake.methods.call import Call, method
from harnessd.telegram_fake.methods.sending import admit, deliver, find_target
from harnessd.telegram_fake.rules import checkout
from harnessd.telegram_fake.rules.media import is_public_url
from harnessd.telegram_fake.rules.queries import open_query
from harnessd.telegram_fake.state.objects import ApiMessage, JsonObject, present
from harnessd.telegram_fake.state.query_records import Charge, InvoiceLink
from harnessd.telegram_fake.state.records import Invoice, Keyboard
from harnessd.telegram_fake.wire.arguments import Arguments, Fields, array_of
from harnessd.telegram_fake.wire.lenient_json import decode_json

MAX_PAYLOAD_BYTES = 128
MAX_AMOUNT = 999_999_999_999
MAX_SUGGESTED_TIPS = 4
MAX_SUBSCRIPTION_PRICE = 10_000
# An invoice must be worth about a US dollar. The rates move, so these stay below any likely one.
_LEAST_AMOUNTS = {"USD": 100, "EUR": 70, "GBP": 60, "RUB": 5000, "UAH": 2500, "INR": 6000, "UZS": 800_000}
_CURRENCY = re.compile(r"[A-Z]{3}")
_PHOTO_LIMITS = {"size": 10**9, "width": 10_000, "height": 10_000}
_ORDER_FIELDS = ("name", "phone_number", "email", "shipping_address")


@method("sendInvoice")
def send_invoice(call: Call) -> ApiMessage:
    invoice, content = read_invoice(call, call.params)
    target = find_target(call, for_business=False)
    pay_button = {"text": f"Pay {invoice.amount} {invoice.currency}", "pay": True}
    target.keyboard = target.keyboard or Keyboard("inline", [[pay_button]])
    if target.keyboard.kind != "inline":
        raise BadRequest("inline keyboard expected")
    if not any("pay" in button for row in target.keyboard.rows for button in row):
        raise BadRequest("REPLY_MARKUP_BUY_EMPTY")
    if call.params.integer("subscription_period") > 0:
        raise BadRequest("SUBSCRIPTION_EXPORT_MISSING")
    admit(call, target, "invoice")
    post = deliver(call, target, "invoice", content)
    post.invoice = invoice
    return post.message


@method("createInvoiceLink")
def create_invoice_link(call: Call) -> str:
    invoice, _ = read_invoice(call, call.params)
    invoice.subscription_period = max(0, call.params.integer("subscription_period"))
    is_for_business = call.params.has("business_connection_id") and call.business()
    if (invoice.subscription_period or is_for_business) and invoice.currency != checkout.STARS:
        raise BadRequest("CURRENCY_INVALID")
    if invoice.subscription_period:
        check_subscription(invoice.subscription_period, invoice.amount)
    link = InvoiceLink(f"https://t.me/${secrets.token_urlsafe(20)}", invoice)
    call.world.storage.save(link)
    return str(link.key)


@method("answerShippingQuery")
def answer_shipping_query(call: Call) -> bool:
    refusal = _refusal(call)
    prices = {} if refusal else _shipping_prices(call)
    query = open_query(call.world, call.bot, "shipping", call.params.text("shipping_query_id"))
    if refusal:
        checkout.decline(call.world, query, refusal)
    else:
        checkout.choose_shipping(call.world, query, prices)
    return True


@method("answerPreCheckoutQuery")
def answer_pre_checkout_query(call: Call) -> bool:
    refusal = _refusal(call)
    query = open_query(call.world, call.bot, "pre_checkout", call.params.text("pre_checkout_query_id"))
    if refusal:
        checkout.decline(call.world, query, refusal)
    else:
        checkout.complete(call.world, query)
    return True


@method("refundStarPayment")
def refund_star_payment(call: Call) -> bool:
    charge = _star_charge(call)
    if charge.refunded:
        raise BadRequest("CHARGE_ALREADY_REFUNDED")
    checkout.refund(call.world, charge)
    return True


@method("editUserStarSubscription")
def edit_user_star_subscription(call: Call) -> bool:
    charge = _star_charge(call)
    if "is_first_recurring" not in charge.payment:
        raise BadRequest("CHARGE_NOT_FOUND")
    charge.canceled_by = charge.canceled_by - {"bot"} | (
        {"bot"} if call.params.flag("is_canceled") else set()
    )
    call.world.storage.save(charge)
    return True


@method("getStarTransactions")
def get_star_transactions(call: Call) -> JsonObject:
    return {"transactions": page_of(call, call.world.profile(call.bot.key).star_transactions)}


@method("getMyStarBalance")
def get_my_star_balance(call: Call) -> JsonObject:
    return {"amount": checkout.star_balance(call.world, call.bot.key)}


def read_invoice(call: Call, arguments: Arguments) -> tuple[Invoice, ApiMessage]:
    title, description, payload, currency = map(
        arguments.required, ("title", "description", "payload", "currency")
    )
    if not arguments.has("prices"):
        arguments.required("prices")  # raises, in the words for a parameter or for a nested field
    amounts = _read_prices(arguments.json("prices", "prices"))
    if not 0 < sum(amounts) <= MAX_AMOUNT:
        raise BadRequest("total price must be positive" if sum(amounts) <= 0 else "total price is too big")
    invoice = Invoice(call.bot.key, payload, currency, sum(amounts), photo=_read_photo(arguments))
    if currency != checkout.STARS:
        _read_needs(invoice, arguments)
    _check_provider_data(arguments.text("provider_data"))
    invoice.max_tip_amount = _read_tips(arguments)
    _check_terms(invoice, len(amounts), arguments.text("provider_token"))
    shown = {"title": clean_string(title), "description": clean_string(description)}
    terms = {"start_parameter": arguments.text("start_parameter"), "currency": currency}
    return invoice, ApiMessage(invoice=shown | terms | {"total_amount": invoice.amount})


def check_subscription(period: int, price: int) -> None:
    if period != checkout.SUBSCRIPTION_SECONDS:
        raise BadRequest("SUBSCRIPTION_PERIOD_INVALID")
    if price > MAX_SUBSCRIPTION_PRICE:
        raise BadRequest("CURRENCY_TOTAL_AMOUNT_INVALID")


def _star_charge(call: Call) -> Charge:
    wanted = (call.bot.key, call.user().id, checkout.STARS)
    charge = call.world.storage.get(Charge, call.params.required("telegram_payment_charge_id"))
    if not charge or (charge.bot, charge.user, charge.payment["currency"]) != wanted:
        raise BadRequest("CHARGE_NOT_FOUND")
    return charge


def _read_prices(value: object) -> list[int]:
    amounts = []
    for item in array_of(value, "labeled prices"):
        with parsing("labeled price"):
            price = Fields(item, "LabeledPrice must be an Object")
            if not price.required("label"):
                raise BadRequest("LabeledPrice label must be non-empty")
            amounts.append(price.need("amount").integer("amount", 64))
    if not amounts:
        raise BadRequest("There must be at least one price")
    if any(abs(amount) > MAX_AMOUNT for amount in amounts):
        raise LateRefusal("too big amount of the currency specified")
    return amounts


def _read_photo(arguments: Arguments) -> JsonObject | None:
    measures = {name: arguments.clamped(f"photo_{name}", 0, 0, most) for name, most in _PHOTO_LIMITS.items()}
    if (url := arguments.text("photo_url")) and not is_public_url(url):
        raise BadRequest("WEBDOCUMENT_URL_INVALID")
    return {"url": url} | present(**measures) if url else None


def _read_needs(invoice: Invoice, arguments: Arguments) -> None:
    """What goes to the provider is asked of the buyer too, as is the address for a price that depends on it."""
    invoice.is_flexible = arguments.flag("is_flexible")
    invoice.for_provider = frozenset(
        name for name in ("phone_number", "email") if arguments.flag(f"send_{name}_to_provider")
    )
    asked = {name for name in _ORDER_FIELDS if arguments.flag(f"need_{name}")}
    invoice.needs = invoice.for_provider.union(asked, ["shipping_address"] if invoice.is_flexible else [])


def _check_provider_data(text: str) -> None:
    try:
        decode_json(text or "{}")
    except ValueError:
        raise BadRequest("DATA_JSON_INVALID") from None


def _read_tips(arguments: Arguments) -> int:
    """Checks the suggested tips, and gives the largest that is allowed."""
    if (most := exact_integer(arguments.text("max_tip_amount") or "0", 64)) is None:
        raise BadRequest('can\'t parse "max_tip_amount" as Number')
    name = "suggested_tip_amounts"
    tips = list(map(_read_tip, array_of(arguments.json_or([], name, name), "suggested tip amounts")))
    if not 0 <= most <= MAX_AMOUNT:
        raise BadRequest("invalid max_tip_amount of the currency specified")
    if any(tip <= 0 for tip in tips):
        raise BadRequest("suggested tip amount must be positive")
    if any(tip > most for tip in tips):
        raise BadRequest("suggested tip amount can't be bigger than max_tip_amount")
    if len(tips) > MAX_SUGGESTED_TIPS:
        raise BadRequest("there can be at most 4 suggested tip amounts")
    return most


def _read_tip(value: object) -> int:
    if type(value) not in (int, float, str):
        raise BadRequest("suggested tip amount must be of type Number or String")
    if (tip := exact_integer(str(value), 64)) is None:
        raise BadRequest("can't parse suggested tip amount as Number")
    return tip


def _check_terms(invoice: Invoice, price_count: int, provider_token: str) -> None:
    in_stars = invoice.currency == checkout.STARS
    if len(invoice.payload.encode()) > MAX_PAYLOAD_BYTES:
        raise BadRequest("INVOICE_PAYLOAD_INVALID")
    if not _CURRENCY.fullmatch(invoice.currency):
        raise BadRequest("CURRENCY_INVALID")
    if invoice.amount < _LEAST_AMOUNTS.get(invoice.currency, 1):
        raise BadRequest("CURRENCY_TOTAL_AMOUNT_INVALID")
    if in_stars and (price_count > 1 or invoice.max_tip_amount):
        raise BadRequest("STARS_INVOICE_INVALID")
    if not in_stars and not provider_token:
        raise BadRequest("PAYMENT_PROVIDER_INVALID")


def _refusal(call: Call) -> str:
    return "" if call.params.flag("ok") else call.params.required("error_message")


def _shipping_prices(call: Call) -> dict[str, int]:
    call.params.required("shipping_options")
    prices = {}
    for item in array_of(call.params.json("shipping_options", "shipping options"), "shipping options"):
        with parsing("shipping option"):
            option = Fields(item, "ShippingOption must be an Object")
            for name, label in (("id", "identifier"), ("title", "title")):
                if not option.required(name):
                    raise BadRequest(f"ShippingOption {label} must be non-empty")
            listed = option.need("prices").array("prices")
            with parsing("shipping option prices"):
                prices[option.text("id")] = sum(_read_prices(listed))
    if not prices:
        raise BadRequest("there must be at least one shipping option")
    return prices
