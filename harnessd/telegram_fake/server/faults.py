"""Makes Telegram slow, failing or scripted, as a test asks."""

from http import HTTPStatus

import msgspec

from harnessd.telegram_fake.errors import ApiError, Impossible, TooManyRequests
from harnessd.telegram_fake.methods import METHODS, Call
from harnessd.telegram_fake.state.records import Fault
from harnessd.telegram_fake.state.storage import Storage
from harnessd.telegram_fake.wire.lenient_json import decode_json

ANY_METHOD = "*"
MAX_DELAY_MS = 3_600_000
_PHRASES = {status.value: status.phrase for status in HTTPStatus}


def add_fault(storage: Storage, fault: Fault) -> Fault:
    """Replaces the fault, if any, for the same method, bot and chat."""
    if fault.retry_after and not fault.status:
        fault.status = 429
    if fault.status == 429:
        fault.retry_after = fault.retry_after or 1
    fault.method = _method_name(fault)
    _check(fault)
    scope = (fault.method, fault.bot, fault.chat)
    others = [other for other in storage.ledger.faults if (other.method, other.bot, other.chat) != scope]
    storage.ledger.faults = [fault, *others]
    storage.save_ledger()
    return fault


def clear_faults(storage: Storage, method: str | None) -> None:
    kept = (fault for fault in storage.ledger.faults if method and fault.method.lower() != method.lower())
    storage.ledger.faults = list(kept)
    storage.save_ledger()


def take_fault(call: Call, method: str) -> Fault | None:
    """The newest fault that matches this call. Its remaining `times` go down by one."""
    storage = call.world.storage
    for fault in storage.ledger.faults:
        if _fits(fault, call, method):
            if fault.times is not None:
                fault.times -= 1
                storage.ledger.faults = [other for other in storage.ledger.faults if other.times != 0]
                storage.save_ledger()
            return fault
    return None


def label(fault: Fault) -> str:
    if fault.drop:
        return f"drop-{fault.drop}"
    return "status" if fault.status else "result" if fault.result else "delay"


def failure(fault: Fault) -> ApiError:
    error = ApiError(fault.status, _PHRASES.get(fault.status, "Error"))
    if fault.status == 429:
        error = TooManyRequests(fault.retry_after)
    elif fault.retry_after:
        error.parameters["retry_after"] = fault.retry_after
    error.description = fault.description or error.description
    return error


def _fits(fault: Fault, call: Call, method: str) -> bool:
    named = fault.method.lower() == method.lower() or (fault.method == ANY_METHOD and method != "getUpdates")
    in_chat = fault.chat is None or fault.chat == call.params.integer("chat_id", 64)
    return named and in_chat and fault.bot in (None, call.bot.key)


def _method_name(fault: Fault) -> str:
    if known := METHODS.get(fault.method.lower()):
        return known.name
    # A scripted reply may stand in for a method newer than the fake.
    if fault.method == ANY_METHOD or (fault.result and fault.method.isalnum()):
        return fault.method
    from difflib import get_close_matches

    nearest = get_close_matches(fault.method[:100], [known.name for known in METHODS.values()], 1)
    raise Impossible(
        f"the Bot API has no method {fault.method[:100]!r}", f"Did you mean {nearest[0]}?" if nearest else ""
    )


def _check(fault: Fault) -> None:
    if not (fault.delay_ms or fault.status or fault.drop or fault.result):
        raise Impossible("this fault would do nothing", "Give it a delay, a status, a drop or a result")
    if sum(map(bool, (fault.status, fault.drop, fault.result))) > 1:
        raise Impossible("a fault takes only one of a status, a drop and a result")
    if fault.status and not 400 <= fault.status <= 599:
        raise Impossible(f"status {fault.status} is not a failure", "Choose one from 400 to 599")
    if not 0 <= fault.delay_ms <= MAX_DELAY_MS:
        raise Impossible(f"the delay must be from 0 to {MAX_DELAY_MS} ms")
    if fault.retry_after < 0 or (fault.times is not None and fault.times < 1):
        raise Impossible("retry_after and times must be positive")
    try:
        fault.result = fault.result and msgspec.json.encode(decode_json(fault.result)).decode()
    except ValueError as error:
        raise Impossible(f"the scripted result is not JSON: {error}") from None
