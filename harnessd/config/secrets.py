"""References to secrets, and the list of resolved values that must never be shown."""

import os
import re
from pathlib import Path

from harnessd import places
from harnessd.config.values import BadValue
from harnessd.errors import ConfigError
from harnessd.text import well_formed

_FORMS = "Write env:NAME, file:PATH, credential:NAME or literal:TEXT"
_TARGETS = {
    "env": re.compile(r"[A-Za-z_][A-Za-z0-9_]*"),
    "credential": re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.@-]*"),
    "file": re.compile(r"[^\0\n]+"),
    "literal": re.compile(r"[^\0]+"),
}
# Hiding a one-letter "secret" would garble every line, and protect nothing.
_SHORTEST_HIDDEN = 6
# What people write as the key of a model server that needs none. Hiding "ollama" would garble `import ollama`.
_PLACEHOLDER = (
    r"(?i)(?:[-_ ]?(?:ollama|vllm|llama|cpp|lm|studio|litellm|local|host|ai|openai|sk|api|key|token|no|not|none|nothing"
    r"|needed|required|unused|used|ignored|empty|dummy|fake|test|placeholder|any|thing|default|example|x"
    r"|change|me|foo|bar|whatever|optional|unneeded|file))+"
)
_hidden_values: list[str] = []


class SecretRef:
    """Says where a secret is. Its value is read only when it is asked for."""

    def __init__(self, text: str, where: str = "secret", config_path: str | None = None) -> None:
        scheme, _, target = (part.strip() for part in text.partition(":"))
        if scheme == "bw":
            raise BadValue("bw: is reserved, and not supported", _FORMS)
        if scheme not in _TARGETS:
            raise BadValue("a secret is given by reference, never bare", _FORMS)
        if not _TARGETS[scheme].fullmatch(target):
            raise BadValue(f"what follows {scheme}: is missing or malformed", _FORMS)
        self.scheme = scheme
        self.where = where
        self._target = places.beside_config(config_path, target) if scheme == "file" else target
        if scheme == "literal":
            self._hide(target)

    def __repr__(self) -> str:
        return f"{self.scheme}:{self.name or '***'}"

    @property
    def name(self) -> str:
        """The variable, path or credential referred to; empty for a literal."""
        return "" if self.scheme == "literal" else self._target

    @property
    def path(self) -> Path | None:
        """The file that holds the secret, if one does."""
        if self.scheme == "file":
            return Path(self._target)
        if self.scheme == "credential" and (directory := os.environ.get("CREDENTIALS_DIRECTORY")):
            return Path(directory, self._target)
        return None

    def resolve(self) -> str:
        value = self._read().strip()
        if not value:
            raise ConfigError(f"{self.where}: {self!r} is empty", self._mend("Put the secret there"))
        if not value.isprintable() and not value.startswith("-----BEGIN "):  # a private key
            raise ConfigError(f"{self.where}: {self!r} is not one line of text", "Keep only the secret there")
        self._hide(value)
        return value

    def for_header(self) -> str:
        """As `resolve`, for a value that is sent in an HTTP header."""
        value = self.resolve()
        if not value.isprintable():
            raise ConfigError(
                f"{self.where}: this is a private key, not a token", "For a GitHub App, add app_id"
            )
        if not value.isascii():
            raise ConfigError(f"{self.where}: the secret is not ASCII", "Copy it again")
        return value

    def _hide(self, value: str) -> None:
        is_model_key = self.where.startswith(("[llm", "[transcription]", "[claude] key"))
        if not (is_model_key and len(value) <= 32 and re.fullmatch(_PLACEHOLDER, value)):
            hide(value)

    def _mend(self, default: str) -> str:
        return places.secret_mend(self.scheme, self.name) or default

    def _read(self) -> str:
        if self.scheme == "literal":
            return self._target
        if self.scheme == "env":
            if self._target not in os.environ:
                mend = self._mend("Set it, or use file:PATH")
                raise ConfigError(f"{self.where}: the variable {self._target} is not set", mend)
            return os.environ[self._target]
        if self.path is None:
            raise ConfigError(
                f"{self.where}: {self!r} needs systemd's credentials, and none were passed",
                self._mend(f"Add LoadCredential={self._target} to the unit, or use file:PATH"),
            )
        try:
            return Path(places.readable_secret(str(self.path))).read_text("utf-8-sig")
        except OSError as error:
            mend = self._mend("Create it, readable by the user that runs harnessd")
            raise ConfigError(f"{self.where}: cannot read {self.path}: {error.strerror}", mend) from None
        except UnicodeDecodeError:
            raise ConfigError(f"{self.where}: {self.path} is not UTF-8 text", "Save it as UTF-8") from None


def hide(value: str) -> None:
    """Have `redact` hide this value from now on."""
    if len(value) >= _SHORTEST_HIDDEN and value not in _hidden_values:
        _hidden_values.append(value)
        _hidden_values.sort(key=len, reverse=True)


def forget_hidden() -> None:
    """For a process that goes on to serve another config."""
    _hidden_values.clear()


def redact(text: str) -> str:
    """Hide every secret that this process knows, as when a server quotes a key back in its error."""
    for value in _hidden_values:
        text = text.replace(value, "***")
    return text


def redact_bytes(data: bytes) -> bytes:
    """As `redact`, for a file. Decoding one that is no text would take many times as long."""
    for value in _hidden_values:
        data = data.replace(value.encode(errors="surrogateescape"), b"***")
    return data


def clean(text: str) -> str:
    """Text from a model or a tool, fit to be stored and shown."""
    return redact(well_formed(text))
