"""Prints a model's list price, as `prices.Schedule` in JSON. Arguments: the server's URL and the model."""

import json
import sys
from contextlib import suppress
from typing import Any

from genai_prices import Usage, calc_price

_FIELDS = {
    "input": "input_mtok",
    "output": "output_mtok",
    "cached": "cache_read_mtok",
    "written": "cache_write_mtok",
    "written_1h": "cache_write_1h_mtok",
}


def _listed(url: str, model: str) -> Any:
    """The price at that host. Behind a proxy, that of the model's maker, named as in "maker/model" or implied."""
    usage = Usage(input_tokens=0, output_tokens=0)
    with suppress(LookupError):
        return calc_price(usage, model, provider_api_url=url).model_price
    for name in (model, model.rpartition("/")[2]):
        with suppress(LookupError):
            return calc_price(usage, name, provider_id="litellm").model_price
    return None


def _rate(price: Any, input_tokens: int) -> float:
    steps = [step.price for step in getattr(price, "tiers", ()) if step.start <= input_tokens]
    return float(steps[-1] if steps else getattr(price, "base", price))


def main(url: str, model: str) -> None:
    listed = _listed(url, model)
    prices = {
        ours: price
        for ours, theirs in _FIELDS.items()
        if (price := getattr(listed, theirs, None)) is not None
    }
    starts = sorted({0, *(step.start for price in prices.values() for step in getattr(price, "tiers", ()))})
    schedule = [(start, {name: _rate(price, start) for name, price in prices.items()}) for start in starts]
    print(json.dumps(schedule if {"input", "output"} <= prices.keys() else []))


if __name__ == "__main__":
    main(*sys.argv[1:])
