"""Puts calls on the timeline, without their secrets."""

import time

import msgspec

from harnessd.telegram_fake.errors import ApiError
from harnessd.telegram_fake.methods import Call
from harnessd.telegram_fake.server.faults import label
from harnessd.telegram_fake.state.objects import ApiMessage
from harnessd.telegram_fake.state.records import Fault
from harnessd.telegram_fake.state.storage import Storage
from harnessd.telegram_fake.wire.tokens import HIDDEN, Token

_SECRET_ARGUMENTS = frozenset({"secret_token", "provider_token"})
_POLL = "getUpdates"  # on record only when refused, and never counted as a call


class Timeline:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        # Each bot's latest token, kept to mask it in recorded arguments, such as a webhook's URL.
        self.tokens: dict[int, Token] = {}

    def record(
        self,
        call: Call,
        name: str,
        outcome: bytes,
        message_id: int,
        fault: Fault | None,
        status: int = 200,
    ) -> None:
        bot, params, storage = call.bot, call.params, self._storage
        sent = params.recorded
        if not _SECRET_ARGUMENTS.isdisjoint(params.values):
            hidden = dict.fromkeys(filter(params.has, _SECRET_ARGUMENTS), HIDDEN)
            sent = msgspec.json.encode(msgspec.json.decode(sent) | hidden)
        if token := self.tokens.get(bot.key):
            sent, outcome = sent.replace(token.secret, token.mask), outcome.replace(token.secret, token.mask)
        chat_id = call.chat_id or params.integer("chat_id", 64)
        message_id = message_id or call.message_id or params.integer("message_id")
        bot.calls += name != _POLL
        seq = storage.ledger.last_seq = storage.ledger.last_seq + 1
        storage.save(bot)
        hit = label(fault) if fault else ""
        storage.add_call((seq, time.time(), bot.key, name, chat_id, message_id, status, hit, sent, outcome))

    def record_refusal(self, call: Call, name: str, error: ApiError, fault: Fault | None = None) -> None:
        call.bot.errors += 1
        if token := self.tokens.get(call.bot.key):
            name = name.encode().replace(token.secret, token.mask).decode()
        self.record(call, name, msgspec.json.encode(error.description), 0, fault, error.status)

    def record_stray(self, name: str, error: ApiError) -> None:
        """A call whose token names no bot."""
        ledger = self._storage.ledger
        ledger.last_seq += 1
        ledger.stray_calls += name != _POLL
        ledger.stray_errors += 1
        outcome = msgspec.json.encode(error.description)
        self._storage.add_call(
            (ledger.last_seq, time.time(), 0, name, 0, 0, error.status, "", b"{}", outcome)
        )


def message_id_in(result: object) -> int:
    if type(result) is ApiMessage:
        return result.message_id
    if isinstance(result, list) and result:
        return message_id_in(result[0])
    return result.get("message_id", 0) if isinstance(result, dict) else 0
