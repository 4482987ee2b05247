"""Whether webhooks can arrive. Only a person's question leads here, as a connection starts an idle receiver."""

import asyncio
from contextlib import suppress

from harnessd.conductor.health.problems import Problem
from harnessd.config import Config
from harnessd.errors import StoreUnavailable
from harnessd.store import Database, health

_CONNECT_SECONDS = 3
_WILDCARDS = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}


async def receiver_problems(config: Config, db: Database) -> list[Problem]:
    """A receiver that has never stored a delivery is not missed."""
    address = config.events.listen
    signing = [name for name, source in config.events.sources().items() if source.secret]
    is_used = False
    with suppress(StoreUnavailable), db.read() as connection:
        is_used = any(not each.polled for name in signing for each in health.arrivals(connection, name))
    if not (is_used and address.port):
        return []
    try:
        async with asyncio.timeout(_CONNECT_SECONDS):
            _, writer = await asyncio.open_connection(
                _WILDCARDS.get(address.host, address.host), address.port
            )
    except OSError:
        mend = "Start harnessd-events.socket, or run: harnessd events"
        return [Problem("receiver", f"nothing listens for webhooks at {address}. {mend}")]
    writer.close()
    return []
