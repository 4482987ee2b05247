"""The entry point of `harnessd`."""

import importlib
import os
import sys

from harnessd.cli.parser import build_parser
from harnessd.errors import HarnessError
from harnessd.text import printable


def main(argv: list[str] | None = None) -> int:
    args = build_parser().parse_args(argv)
    module, _, function = args.handler.partition(":")
    try:
        return int(getattr(importlib.import_module(module), function)(args))
    except HarnessError as error:
        if args.debug:
            raise
        from harnessd.config import redact

        print(f"harnessd: {printable(redact(str(error)))}", file=sys.stderr)
        return error.exit_code
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # Or Python complains again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
