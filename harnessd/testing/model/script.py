"""The script format, and its checks."""

import difflib
import re
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

from harnessd.errors import ConfigError
from harnessd.testing.model.provider import ProviderName

Seconds = Annotated[float, Meta(ge=0, le=86400)]
Tokens = Annotated[int, Meta(ge=0)]


class Call(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    arguments: dict[str, Any] | str = {}  # text is sent as it stands, so it can be malformed
    id: str = ""


class Reply(Struct, frozen=True, forbid_unknown_fields=True):
    text: str = ""
    reasoning: str = ""
    bash: str | None = None
    calls: Sequence[Call] = ()
    delay: Seconds = 0
    chunk_delay: Seconds = 0
    times: Annotated[int, Meta(ge=1)] | None = None
    input_tokens: Tokens | None = None
    output_tokens: Tokens | None = None
    usage: bool = True
    finish_reason: str = ""
    status: Annotated[int, Meta(ge=200, le=599)] = 200
    error: str = ""
    code: str | int | None = None
    retry_after: Seconds | None = None
    headers: dict[str, str] = {}
    cut: bool = False
    events: Sequence[str] | None = None
    body: str | None = None
    cached_tokens: Tokens | None = None


class Rule(Struct, frozen=True, forbid_unknown_fields=True):
    match: str = ""
    regex: str = ""
    replies: Sequence[Reply | str] = field(default=(), name="reply")


class Script(Struct, frozen=True, forbid_unknown_fields=True):
    rules: Sequence[Rule] = field(default=(), name="on")
    replies: Sequence[Reply | str] = field(default=(), name="reply")
    enforce: ProviderName = ""
    context_tokens: Annotated[int, Meta(ge=1)] | None = None


ScriptSource = Script | Path | str | Mapping[str, Any] | Sequence[Rule | Reply | str | Mapping[str, Any]]


def load_script(source: ScriptSource) -> Script:
    """Check a script given as a file, as TOML text, as a table or as a list of rules and replies."""
    name = str(source) if isinstance(source, Path) else "the model script"
    try:
        script = msgspec.convert(msgspec.to_builtins(_as_table(source)), Script)
    except OSError as error:
        raise ConfigError(f"Cannot read {name}: {error.strerror}") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ConfigError(f"Cannot read {name} as TOML: {error}") from None
    except msgspec.ValidationError as error:
        raise ConfigError(f"In {name}: {error}", _nearest_key(str(error))) from None
    if not script.rules and not script.replies:
        raise ConfigError(f"There is no reply in {name}", 'Add one, such as: reply = ["Hello"]')
    for number, rule in enumerate(script.rules, 1):
        _check_rule(rule, f"In {name}, rule {number}")
    return script


def _as_table(source: ScriptSource) -> object:
    if isinstance(source, Path):
        source = source.read_text(encoding="utf-8")
    if isinstance(source, str):
        return tomllib.loads(source.removeprefix("\ufeff"))
    if isinstance(source, Script | Mapping):
        return source
    return {
        "on": [item for item in source if isinstance(item, Rule)],
        "reply": [item for item in source if not isinstance(item, Rule)],
    }


def _check_rule(rule: Rule, where: str) -> None:
    if not rule.replies:
        raise ConfigError(f"{where} has no reply", "Add an [[on.reply]] table below it")
    try:
        re.compile(rule.regex)
    except re.error as error:
        raise ConfigError(f"{where} has a bad regex: {error}") from None


def _nearest_key(complaint: str) -> str:
    unknown = re.search(r"unknown field `(.*?)`", complaint)
    if not unknown:
        return ""
    tables = {"on": Rule, "reply": Reply, "calls": Call}
    inside = re.search(r"(\w+)\[\d+\]`$", complaint)
    known = (tables[inside[1]] if inside else Script).__struct_encode_fields__
    nearest = difflib.get_close_matches(unknown[1], known, n=1)
    return f"Did you mean `{nearest[0]}`?" if nearest else f"The keys here are: {', '.join(known)}"
