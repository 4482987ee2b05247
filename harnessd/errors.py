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


class RemoteError(HarnessError):
    """A request to another server failed. Unless `permanent`, the same request may work later."""

    permanent = False

    def __init__(
        self,
        message: str,
        mend: str = "",
        *,
        status: int = 0,
        permanent: bool = False,
        retry_after: float = 0,
        in_doubt: float = 0,
    ) -> None:
        super().__init__(message, mend)
        self.status = status
        self.permanent |= permanent
        self.retry_after = retry_after  # seconds for which the server asks to be left alone
        self.in_doubt = in_doubt  # seconds within which the request may yet take effect


class ModelError(RemoteError):
    """The model gave no usable answer."""

    exit_code = 4
    # The server took the request and failed, so the attempt and the wait count against the turn.
    is_servers_fault = False


class ContextOverflow(ModelError):
    """The request does not fit the model's context."""


class StoreUnavailable(HarnessError):
    """The database is locked, full or unreadable. Nothing of the transaction was stored."""


class DownloadRefused(HarnessError):
    """Why the proxy passes a command's request no further."""
