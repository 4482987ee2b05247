"""How a bot gets its updates: by polling, or by setting a webhook."""

import asyncio
import re
import time
from contextlib import suppress
from typing import NoReturn

import msgspec

from harnessd.telegram_fake.errors import ApiError, BadRequest
from harnessd.telegram_fake.markup import InvalidLink, parse_http_url
from harnessd.telegram_fake.methods.call import Call, method
from harnessd.telegram_fake.rules.destinations import address_of, destination
from harnessd.telegram_fake.state.inbox import UPDATE_TYPES, Update
from harnessd.telegram_fake.state.objects import JsonObject, present
from harnessd.telegram_fake.state.records import Webhook
from harnessd.telegram_fake.state.world import World

MAX_POLL_SECONDS = 50
MAX_SECRET_BYTES = 256
_OFFSET_SLACK = 10
_REPEAT_SECONDS = 3
_HASTY_REPEAT_SECONDS = 0.5
_MAX_CERTIFICATE_BYTES = 3 << 20
_HOSTED_PORTS = (0, 80, 88, 443, 8443)
_SECRET = re.compile(r"[A-Za-z0-9_-]*")
_OTHER_POLL = "terminated by other getUpdates request; make sure that only one bot instance is running"
_WEBHOOK_ACTIVE = (
    "can't use getUpdates method while webhook is active; use deleteWebhook to delete the webhook first"
)


@method("getUpdates")
async def get_updates(call: Call) -> list[msgspec.Raw]:
    world, params = call.world, call.params
    if call.bot.webhook:
        await _fail(call, _conflict(_WEBHOOK_ACTIVE))
    offset = params.integer("offset")
    limit, timeout = params.clamped("limit", 100, 1, 100), params.clamped("timeout", 0, 0, MAX_POLL_SECONDS)
    _choose_update_types(call)
    if offset >= 0:
        if call.bot.key not in world.pollers:
            world.storage.save(call.bot)  # its commit wakes a test that waits for this bot
        world.pollers[call.bot.key] = time.time()
    if world.throttled:
        limit, timeout = _slow_repeats(call, offset, limit, timeout)
    updates = _take(call, offset, limit)
    if not updates and timeout and not world.stopping.is_set():
        if conflict := await _park(call, timeout):
            await _fail(call, conflict)
        updates = _take(call, max(offset, 0), limit)
    return [msgspec.Raw(update.body) for update in updates]


@method("setWebhook")
def set_webhook(call: Call) -> bool:
    params, world = call.params, call.world
    if not (url := params.text("url")):
        return delete_webhook(call)
    world.flood.admit_webhook(call.bot.key, world.now())
    webhook = Webhook(url, params.text("secret_token"), params.clamped("max_connections", 40, 1, 100))
    webhook.ip_address, certificate = params.text("ip_address"), params.uploads.get("certificate")
    old = call.bot.webhook and msgspec.structs.replace(
        call.bot.webhook, last_error_date=0, last_error_message=""
    )
    if old == webhook and not certificate and not params.flag("drop_pending_updates"):
        _choose_update_types(call)
        call.description = "Webhook is already set"
        return True
    # The official server ends the poll and the old webhook before it looks at the new one.
    world.inboxes.end_poll(call.bot.key, _conflict("terminated by setWebhook request"))
    _replace_webhook(call, None)
    _check_webhook(webhook, world)
    if certificate:
        if len(certificate.data) > _MAX_CERTIFICATE_BYTES:
            raise BadRequest(f"certificate size is too big ({len(certificate.data)} bytes)")
        webhook.certificate = str(certificate.data, errors="replace")
    _choose_update_types(call)
    call.description = "Webhook was set"
    return _replace_webhook(call, webhook)


@method("deleteWebhook")
def delete_webhook(call: Call) -> bool:
    call.description = "Webhook was deleted" if call.bot.webhook else "Webhook is already deleted"
    return _replace_webhook(call, None)


@method("getWebhookInfo")
def get_webhook_info(call: Call) -> JsonObject:
    webhook, allowed = call.bot.webhook, call.bot.allowed_updates
    info: JsonObject = {
        "url": webhook.url if webhook else "",
        "has_custom_certificate": bool(webhook and webhook.certificate),
        "pending_update_count": len(call.world.inboxes.pending(call.bot.key, call.world.now())),
    }
    if webhook:
        host = parse_http_url(webhook.url, "https").host
        info |= present(
            last_error_date=webhook.last_error_date,
            last_error_message=webhook.last_error_message,
            max_connections=webhook.max_connections,
            ip_address=str(webhook.ip_address or address_of(host) or "<unknown>"),
        )
    return info | present(allowed_updates=allowed and [kind for kind in UPDATE_TYPES if kind in allowed])


def _take(call: Call, offset: int, limit: int) -> list[Update]:
    inboxes, bot, now = call.world.inboxes, call.world.bot(call.bot.key), call.world.now()
    if offset < 0:
        kept = inboxes.pending(bot.key, now)[offset:]
        offset = kept[0].id if kept else 0
    if offset <= bot.next_update_id + _OFFSET_SLACK:
        inboxes.confirm_below(bot.key, offset)
    return inboxes.pending(bot.key, now, limit)


async def _park(call: Call, seconds: int) -> ApiError | None:
    """Wait for an update, the timeout or a conflict."""
    inboxes, bot_id = call.world.inboxes, call.bot.key
    inboxes.end_poll(bot_id, _conflict(_OTHER_POLL))
    loop = asyncio.get_running_loop()
    poll: asyncio.Future[ApiError | None] = loop.create_future()
    inboxes.polls[bot_id] = poll
    timer = loop.call_later(seconds, lambda: None if poll.done() else inboxes.end_poll(bot_id))
    try:
        return await poll
    finally:
        timer.cancel()


def _slow_repeats(call: Call, offset: int, limit: int, timeout: int) -> tuple[int, int]:
    now = call.world.now()
    last_time, last_offset = call.world.last_polls.get(call.bot.key, (0.0, 0))
    call.world.last_polls[call.bot.key] = (now, offset)
    if offset != last_offset or now >= last_time + _REPEAT_SECONDS:
        return limit, timeout
    return 1 if now < last_time + _HASTY_REPEAT_SECONDS else limit, max(timeout, _REPEAT_SECONDS)


def _conflict(reason: str) -> ApiError:
    return ApiError(409, f"Conflict: {reason}")


async def _fail(call: Call, conflict: ApiError) -> NoReturn:
    world = call.world
    if world.throttled and world.now() < world.last_conflicts.get(call.bot.key, 0) + _REPEAT_SECONDS:
        await world.pause(_REPEAT_SECONDS)
    else:
        world.last_conflicts[call.bot.key] = world.now()
    raise conflict


def _choose_update_types(call: Call) -> None:
    """An omitted or malformed list leaves the last choice in force."""
    with suppress(BadRequest):
        names = call.params.json("allowed_updates", "allowed_updates")
        if isinstance(names, list) and all(isinstance(name, str) for name in names):
            chosen = frozenset(map(str.lower, names)).intersection(UPDATE_TYPES) or None
            if chosen != call.bot.allowed_updates:
                call.bot.allowed_updates = chosen
                call.world.storage.save(call.bot)


def _replace_webhook(call: Call, webhook: Webhook | None) -> bool:
    bot, world = call.bot, call.world
    if call.params.flag("drop_pending_updates"):
        world.inboxes.confirm_below(bot.key, bot.next_update_id)
    bot.webhook = webhook
    world.storage.save(bot)
    if webhook:
        world.storage.ledger.webhook_bots.add(bot.key)
    else:
        world.storage.ledger.webhook_bots.discard(bot.key)
    world.on_webhook_change(bot.key)
    return True


def _check_webhook(webhook: Webhook, world: World) -> None:
    settings = world.settings
    try:
        url = parse_http_url(webhook.url, "https")
    except InvalidLink:
        raise BadRequest("invalid webhook URL specified") from None
    if len(webhook.secret_token.encode()) > MAX_SECRET_BYTES:
        raise BadRequest("secret token is too long")
    if not _SECRET.fullmatch(webhook.secret_token):
        raise BadRequest("secret token contains unallowed characters")
    if webhook.ip_address and not address_of(webhook.ip_address):
        raise BadRequest("bad webhook: Invalid IP address specified")
    if settings.hosted_webhook_rules and url.scheme != "https":
        raise BadRequest("bad webhook: An HTTPS URL must be provided for webhook")
    if settings.hosted_webhook_rules and url.port not in _HOSTED_PORTS:
        raise BadRequest("bad webhook: Webhook can be set up only on ports 80, 88, 443 or 8443")
    if not destination(world, url):
        raise BadRequest(
            f"bad webhook: The fake delivers only to loopback; add {url.host} to [telegram_fake] webhook_hosts"
            ", or map it to a local port with harnessctl map-webhook"
        )
