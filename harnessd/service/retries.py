"""stamina, with a log line that names the cause. Import this late: it weighs 2 MB."""

from stamina import retry_context
from stamina.instrumentation import RetryDetails, set_on_retry_hooks

from harnessd.service import log

__all__ = ["retry_context"]


def _log_retry(details: RetryDetails) -> None:
    log.warning(f"trying again: {details.caused_by}", seconds=round(details.wait_for, 1))


set_on_retry_hooks([_log_retry])
