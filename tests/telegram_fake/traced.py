"""Runs the fake, and writes `METHOD ARGUMENT` to a file for each argument that a handler looks up."""

import sys
from pathlib import Path

from harnessd.cli.main import main
from harnessd.telegram_fake.methods import METHODS, Method
from harnessd.telegram_fake.state.flood import FloodControl
from harnessd.telegram_fake.state.world import World


class Traced(dict):
    def __init__(self, values, method):
        super().__init__(values)
        self.method = method

    def __contains__(self, name):
        print(self.method, name, file=LOG, flush=True)
        return super().__contains__(name)

    def get(self, name, default=None):
        return self[name] if name in self else default  # noqa: SIM401

    def __iter__(self):
        """Handlers skip groups of rare arguments when none is present, so every name seems to be."""
        return iter(NAMES)


def traced(name, handler):
    def run(call):
        values = call.params.values
        call.params.values, call.params.uploads = Traced(values, name), Traced(call.params.uploads, name)
        try:
            return handler(call)
        finally:
            if name != "getUpdates":  # which has yet to run
                call.params.values = values

    return run


if __name__ == "__main__":
    LOG, NAMES = Path(sys.argv[1]).open("w"), sys.argv[2:]  # noqa: SIM115
    METHODS.update({key: Method(each.name, traced(each.name, each.handler)) for key, each in METHODS.items()})
    # The throttle's own arguments are read, but it refuses nothing.
    World.throttled, FloodControl.admit_message = True, lambda *_, **__: None
    sys.argv[1:] = ["telegram-fake"]
    sys.exit(main())
