"""The Bot API's methods. Importing a module here registers those that it emulates."""

import importlib
import pkgutil

from harnessd.telegram_fake.methods.call import METHODS, Call, Method, register
from harnessd.telegram_fake.methods.unemulated import UNEMULATED

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
for _name in UNEMULATED:
    register(_name, None)

__all__ = ["METHODS", "Call", "Method"]
