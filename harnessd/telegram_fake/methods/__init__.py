"""The Bot API's methods. Importing a module here registers those that it emulates."""

import importlib
import pkgutil

from harnessd.telegram_fake.methods.call import METHODS, Call, Method

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")

__all__ = ["METHODS", "Call", "Method"]
