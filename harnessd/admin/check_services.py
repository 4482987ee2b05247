"""Checks of what the harness talks to: the model, Telegram and the trackers."""

import asyncio
import os
from contextlib import aclosing, suppress

import msgspec

from harnessd.admin import daemons
from harnessd.admin.findings import Finding, attempt, failure, note, ok
from harnessd.agent.messages import Message
from harnessd.conductor.engine.routing import missing_model
from harnessd.conductor.telegram.api import BotApi, TelegramError
from harnessd.conductor.trackers.check import check_services as check_trackers
from harnessd.config import Config
from harnessd.config.chat import Telegram
from harnessd.errors import HarnessError, IntakeError, ModelError
from harnessd.models.chat.client import ModelClient
from harnessd.runtimes.claude.folders import login_dir
from harnessd.runtimes.claude.launch import credentials, find_programs
from harnessd.service.http import check_environment
from harnessd.text import one_line

_MODEL_SECONDS = 60
_TELEGRAM_SECONDS = 15
_TRIAL_TOKENS = 16


class _Bot(msgspec.Struct):
    username: str = ""


class _Webhook(msgspec.Struct):
    url: str = ""


async def check_services(config: Config) -> list[Finding]:
    groups = await asyncio.gather(_model(config), _telegram(config), _trackers(config))
    return [*_environment(), *(finding for group in groups for finding in group)]


def _environment() -> list[Finding]:
    try:
        check_environment()
    except HarnessError as error:
        return [failure("environment", error)]
    return []


async def _model(config: Config) -> list[Finding]:
    if config.turn.runtime == "claude":
        return [attempt("claude", lambda: _claude(config))]
    if problem := missing_model(config):
        has_work = config.llm or config.telegram or config.intake or config.web or config.events.sources()
        return [failure("model", problem) if has_work else note("model", f"no turn can run, as {problem}")]
    assert config.llm
    settings = msgspec.structs.replace(config.llm, retry_seconds=0, timeout_seconds=_MODEL_SECONDS)
    try:
        async with aclosing(ModelClient(settings)) as client:
            return await asyncio.gather(
                *(_ask(client, name) for name in sorted({*config.models.tiers.values()}))
            )
    except HarnessError as error:
        return [failure("model", error)]


async def _ask(client: ModelClient, model: str) -> Finding:
    """A real request, as some servers list their models to anyone, and some to no one."""
    try:
        await client.complete(model, [Message("user", "Say OK.")], max_tokens=_TRIAL_TOKENS)
    except ModelError as error:
        text = f"{model}: {error}"
        with suppress(ModelError):
            if error.permanent and model not in (offered := await client.list_models()):
                text = f"{text.rstrip('.')}. The server offers: {one_line(', '.join(offered), 300)}"
        return failure("model", ModelError(text))
    return ok("model", f"{model} answers")


def _claude(config: Config) -> str:
    program, login = find_programs(config), login_dir(config)
    if not credentials(config) and not os.path.exists(login / ".credentials.json"):
        mend = f"Set [claude] token, or as the user that runs harnessd: CLAUDE_CONFIG_DIR={login} claude auth login"
        raise HarnessError("Claude Code is not logged in", mend)
    return f"{program}, with a login that only a turn can try"


async def _telegram(config: Config) -> list[Finding]:
    if not (settings := config.telegram):
        return []
    try:
        found = ok("telegram", await _bot(settings))
    except HarnessError as error:
        found = failure("telegram", error)
        if type(error) is TelegramError and daemons.talks_to_own_fake(config):
            found = note("telegram", "the fake does not answer yet. It starts with: harnessd up")
    nobody = failure("telegram", "nobody is served. List your user id in [telegram] users")
    return [found] if settings.users else [found, nobody]


async def _bot(settings: Telegram) -> str:
    async with aclosing(BotApi(settings)) as api:
        bot = await api.call("getMe", _Bot, _TELEGRAM_SECONDS)
        if (await api.call("getWebhookInfo", _Webhook, _TELEGRAM_SECONDS)).url:
            mend = "Give harnessd a bot of its own, or call deleteWebhook"
            raise HarnessError(f"@{bot.username} has a webhook, which takes all its messages", mend)
    return f"{settings.api_url} knows the bot as @{bot.username}"


async def _trackers(config: Config) -> list[Finding]:
    return [
        ok(section, text) if fine else failure(section, IntakeError(text) if section == "intake" else text)
        for section, fine, text in await check_trackers(config)
    ]
