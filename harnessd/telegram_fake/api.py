"""Runs one Bot API call: finds its bot and its method, applies any fault, and puts it on the timeline."""

import time
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from harnessd.errors import StoreUnavailable
from harnessd.service import log
from harnessd.telegram_fake import faults
from harnessd.telegram_fake.arguments import Params
from harnessd.telegram_fake.errors import ApiError, BadRequest, NotEmulated
from harnessd.telegram_fake.markup import MarkupError
from harnessd.telegram_fake.methods import METHODS, Call, Method
from harnessd.telegram_fake.objects import Message, present
from harnessd.telegram_fake.records import Bot
from harnessd.telegram_fake.tokens import HIDDEN, Token
from harnessd.telegram_fake.world import World

DROPPED = 0  # the status of a call that never took effect and got no answer
NO_PARAMS = Params({}, b"{}", {})
_SECRET_ARGUMENTS = frozenset({"secret_token", "provider_token"})
_LONGEST_METHOD_NAME = 128
_NOT_FROM_WEBHOOKS = ("", "setwebhook", "deletewebhook", "close", "logout")
_POLL = METHODS["getupdates"]
_encode = msgspec.json.Encoder().encode


class Reply(NamedTuple):
    status: int
    body: bytes
    retry_after: int = 0


class Peer:
    """The other end of a call."""

    def has_gone(self) -> bool:
        return False


def refusal(error: ApiError) -> Reply:
    body = {"ok": False, "error_code": error.status, "description": error.description}
    retry_after = error.parameters.get("retry_after", 0)
    return Reply(error.status, _encode(body | present(parameters=error.parameters)), retry_after)


class Api:
    def __init__(self, world: World) -> None:
        self._world = world
        self._storage = world.storage
        self._tokens: dict[int, Token] = {}

    async def answer(self, token: Token, name: str, params: Params, peer: Peer) -> Reply:
        """The reply, once all that the call changed is committed."""
        try:
            self._tokens[token.bot_id] = token
            reply = await self._run(self.authorise(token), name or params.text("method"), params, peer)
        except ApiError as error:
            return await self.refuse(token, name, error)
        try:
            await self._storage.committed()
        except StoreUnavailable:
            return refusal(_unavailable())
        return reply

    async def obey_webhook(self, bot_id: int, params: Params) -> None:
        """Run the method that a webhook named in its response."""
        name = params.text("method")
        if not name.lower().startswith("get") and name.lower() not in _NOT_FROM_WEBHOOKS:
            await self._run(self._world.bot(bot_id), name, params, Peer())

    def authorise(self, token: Token) -> Bot:
        bot, ledger = self._world.bot(token.bot_id), self._storage.ledger
        if bot.token_digest != token.digest:
            if bot.token_digest:
                raise ApiError(401, "Unauthorized")
            if self._world.settings.pin_tokens:
                bot.token_digest = token.digest
                self._storage.save(bot)
        if ledger.last_caller != bot.key:
            ledger.last_caller = bot.key
            self._storage.save_ledger()
        return bot

    async def refuse(self, token: Token | None, name: str, error: ApiError) -> Reply:
        """Record a request that was refused before its arguments were read."""
        known = METHODS.get(name.lower())
        name = known.name if known else "?"
        if token:
            self._record(Call(self._world, self._world.bot(token.bot_id), NO_PARAMS), name, error, 0, "")
        else:
            ledger = self._storage.ledger
            ledger.last_seq += 1
            ledger.stray_calls += name != _POLL.name
            ledger.stray_errors += 1
            outcome = _encode(error.description)
            self._storage.add_call(
                (ledger.last_seq, time.time(), 0, name, 0, 0, error.status, "", b"{}", outcome)
            )
        with suppress(StoreUnavailable):
            await self._storage.committed()
        return refusal(error)

    async def _run(self, bot: Bot, name: str, params: Params, peer: Peer) -> Reply:
        method = METHODS.get(name.lower())
        name = method.name if method else name[:_LONGEST_METHOD_NAME]
        call = Call(self._world, bot, params)
        fault = faults.take_fault(call, name) if self._storage.ledger.faults else None
        sabotage = faults.label(fault) if fault else ""
        if fault and fault.delay_ms:
            await self._world.pause(fault.delay_ms / 1000)
            call.bot = self._world.bot(bot.key)
        try:
            if fault and sabotage in ("status", "drop-before", "result"):
                result = _sabotaged(sabotage, faults.failure(fault), fault.result)
            else:
                result = _invoke(method, call)
                if method is _POLL:
                    result = await result
            encoded = _encode(result)
        except Exception as raised:
            error = _as_api_error(raised, name, bot)
            # A bot that was restarted has not had a conflict with its former self.
            if not (method is _POLL and peer.has_gone()):
                call.bot = self._world.bot(bot.key)
                self._record(call, name, error, 0, sabotage)
            return Reply(DROPPED, b"") if fault and fault.drop else refusal(error)
        if method is not _POLL:
            self._record(call, name, encoded, _message_id(result), sabotage)
        if sabotage == "drop-after":
            return Reply(DROPPED, b"")
        if call.description:
            encoded += b',"description":' + _encode(call.description)
        return Reply(200, b'{"ok":true,"result":%b}' % encoded)

    def _record(
        self, call: Call, name: str, outcome: bytes | ApiError, message_id: int, sabotage: str
    ) -> None:
        bot, params, ledger = call.bot, call.params, self._storage.ledger
        status, recorded = 200, params.recorded
        if isinstance(outcome, ApiError):
            status, outcome = outcome.status, _encode(outcome.description)
            bot.errors += 1
        if not _SECRET_ARGUMENTS.isdisjoint(params.values):
            hidden = dict.fromkeys(filter(params.has, _SECRET_ARGUMENTS), HIDDEN)
            recorded = _encode(msgspec.json.decode(recorded) | hidden)
        if token := self._tokens.get(bot.key):
            recorded, outcome = token.hide_in(recorded), token.hide_in(outcome)
            if status != 200:
                name = token.hide_in(name.encode()).decode()
        chat_id = call.chat_id or params.integer("chat_id", 64)
        message_id = message_id or params.integer("message_id")
        bot.calls += name != _POLL.name
        ledger.last_seq += 1
        self._storage.save(bot)
        self._storage.add_call(
            (
                ledger.last_seq,
                time.time(),
                bot.key,
                name,
                chat_id,
                message_id,
                status,
                sabotage,
                recorded,
                outcome,
            )
        )


def _invoke(method: Method | None, call: Call) -> Any:
    if method is None:
        raise ApiError(404, "Not Found: method not found")
    if method.handler is None:
        raise NotEmulated(method.name)
    if not call.params.is_utf8:
        raise BadRequest("strings must be encoded in UTF-8")
    return method.handler(call)


def _sabotaged(sabotage: str, failure: ApiError, scripted: str) -> msgspec.Raw:
    if sabotage == "result":
        return msgspec.Raw(scripted)
    raise (
        failure
        if sabotage == "status"
        else ApiError(DROPPED, "connection dropped before the call took effect")
    )


def _message_id(result: object) -> int:
    if type(result) is Message:
        return result.message_id
    if isinstance(result, list) and result:
        return _message_id(result[0])
    return result.get("message_id", 0) if isinstance(result, dict) else 0


def _as_api_error(error: Exception, name: str, bot: Bot) -> ApiError:
    if isinstance(error, ApiError):
        return error
    if isinstance(error, MarkupError):
        return ApiError(400, error.description)
    if isinstance(error, StoreUnavailable):
        log.error(str(error))
        return _unavailable()
    log.exception("a call failed", method=name, bot=bot.key)
    return ApiError(500, "Internal Server Error: a fault in the fake; its log has the cause")


def _unavailable() -> ApiError:
    return ApiError(500, "Internal Server Error: the fake's storage is locked or full")
