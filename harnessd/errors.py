"""Failures that are expected, and shown to people without a traceback."""


class HarnessError(Exception):
    """What went wrong and, where known, how to mend it."""

    exit_code = 1

    def __init__(self, message: str, mend: str = "") -> None:
        super().__init__(f"{message}. {mend}" if mend else message)
        self.message = message
        self.mend = mend


class ConfigError(HarnessError):
    exit_code = 2


class UsageError(HarnessError):
    exit_code = 2


class IntakeError(HarnessError):
    exit_code = 3


class ModelError(HarnessError):
    """The model gave no usable answer. Unless `permanent`, the same request may work later."""

    exit_code = 4

    def __init__(
        self, message: str, mend: str = "", *, permanent: bool = False, retry_after: float | None = None
    ) -> None:
        super().__init__(message, mend)
        self.permanent = permanent
        self.retry_after = retry_after


class ContextOverflow(ModelError):
    """The request does not fit the model's context."""


class StoreUnavailable(HarnessError):
    """The database is locked, full or unreadable. Nothing of the transaction was stored."""
