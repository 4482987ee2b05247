"""Checks of what the harness talks to: the model, Telegram and the trackers."""

import asyncio
from contextlib import aclosing

import msgspec
from msgspec.structs import replace

from harnessd.admin import daemons
from harnessd.admin.check_mcp import check_mcp
from harnessd.admin.findings import Finding, failure, note, ok
from harnessd.conductor import turn_wiring
from harnessd.conductor.telegram.api import BotApi, TelegramError
from harnessd.conductor.trackers import check as trackers
from harnessd.config import Config
from harnessd.config.chat import Telegram
from harnessd.errors import HarnessError, IntakeError
from harnessd.models.transcription import Transcriber
from harnessd.service.http import check_environment

_MODEL_SECONDS = 60
_TELEGRAM_SECONDS = 15


class _Bot(msgspec.Struct):
    username: str = ""


class _Webhook(msgspec.Struct):
    url: str = ""


async def check_services(config: Config) -> list[Finding]:
    groups = await asyncio.gather(
        check_model(config),
        _transcription(config),
        _telegram(config),
        check_trackers(config),
        check_mcp(config),
    )
    return [*_environment(), *(finding for group in groups for finding in group)]


def _environment() -> list[Finding]:
    try:
        check_environment()
    except HarnessError as error:
        return [failure("environment", error)]
    return []


async def check_model(config: Config) -> list[Finding]:
    quick = {"retry_seconds": 0, "timeout_seconds": _MODEL_SECONDS}
    llm = config.llm and replace(
        config.llm,
        **quick,
        providers={name: replace(each, **quick) for name, each in config.llm.providers.items()},
    )
    try:
        runtime = turn_wiring.runtime(replace(config, llm=llm))
    except HarnessError as error:
        return [failure("model", error)]
    if problem := runtime.problem:
        has_work = config.llm or config.telegram or config.intake or config.web or config.events.sources()
        return [failure("model", problem) if has_work else note("model", f"no turn can run, as {problem}")]
    try:
        found = await runtime.check()
    except HarnessError as error:
        found = [error]
    finally:
        await runtime.close()
    return [
        ok(runtime.label, each) if isinstance(each, str) else failure(runtime.label, each) for each in found
    ]


async def _transcription(config: Config) -> list[Finding]:
    if not (settings := config.transcription):
        return []
    try:
        return [ok("transcription", await Transcriber(settings, settings.provider(config.llm)).check())]
    except HarnessError as error:
        return [failure("transcription", error)]


async def _telegram(config: Config) -> list[Finding]:
    if not (settings := config.telegram):
        return []
    try:
        found = ok("telegram", await check_bot(settings))
    except HarnessError as error:
        found = failure("telegram", error)
        if type(error) is TelegramError and daemons.talks_to_own_fake(config):
            found = note("telegram", "the fake does not answer yet. It starts with: harnessd up")
    nobody = failure("telegram", "nobody is served. List your user id in [telegram] users")
    return [found] if settings.users else [found, nobody]


async def check_bot(settings: Telegram) -> str:
    async with aclosing(BotApi(settings)) as api:
        bot = await api.call("getMe", _Bot, _TELEGRAM_SECONDS)
        if (await api.call("getWebhookInfo", _Webhook, _TELEGRAM_SECONDS)).url:
            mend = "Give harnessd a bot of its own, or call deleteWebhook"
            raise HarnessError(f"@{bot.username} has a webhook, which takes all its messages", mend)
    return f"{settings.api_url} knows the bot as @{bot.username}"


async def check_trackers(config: Config) -> list[Finding]:
    return [
        ok(section, text) if fine else failure(section, IntakeError(text) if section == "intake" else text)
        for section, fine, text in await trackers.check_services(config)
    ]
