"""Typed settings, and references to secrets."""

from harnessd.config.load import load_config
from harnessd.config.secrets import SecretRef, clean, redact
from harnessd.config.settings import Config

__all__ = ["Config", "SecretRef", "clean", "load_config", "redact"]
