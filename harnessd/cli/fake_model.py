"""`harnessd fake-model`: serve a script until stopped."""

import signal
from argparse import Namespace
from pathlib import Path

from harnessd.testing.model import ScriptedModel

_REQUESTS_KEPT = 1000
_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM}


def run(args: Namespace) -> int:
    # Blocked before any thread starts, so that only sigwait sees them.
    signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
    with ScriptedModel(Path(args.script), args.listen, keep=_REQUESTS_KEPT) as model:
        print(f"Listening on {model.url}", flush=True)
        signal.sigwait(_STOP_SIGNALS)
    return 0
