"""What the page calls: `POST /api/DAEMON/METHOD`, with the parameters of that Varlink method as JSON."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial

import msgspec
from falcon import HTTPError, HTTPNotFound
from falcon.asgi import Request, Response

from harnessd.ctl.async_client import AsyncClient
from harnessd.ctl.client import Unreachable
from harnessd.errors import HarnessError
from harnessd.frontend.frames import Json, frames, latest
from harnessd.service import log
from harnessd.web.requests import read_body, send_events, send_json
from harnessd.web.trees import LiveTrees, tree

_PASSED_ON = {
    "conductor": {"Say", "Press", "Decide", "Answer", "Stop", "Replay"},
    "fake": {"Info", "Chats", "Calls", "Send", "SendFile", "Tap", "Press", "Vote", "Answer", "Download"},
}
_MARKDOWN_KEYS = {"Report": "text", "TurnDetail": "answer"}
# A busy harness commits far more often than anyone can read.
_ACTIVITY_SECONDS = 0.25
_FAKE_SECONDS = 0.05
_ROWS = 100


class Api:
    def __init__(self, conductor: AsyncClient, fake: AsyncClient) -> None:
        self._conductor = conductor
        self._fake = fake

    async def on_post(self, request: Request, response: Response, daemon: str, method: str) -> None:
        try:
            parameters = msgspec.json.decode(await read_body(request), type=Json)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise HarnessError(f"the body is not a JSON object: {error}") from None
        match daemon, method:
            case "conductor", "WatchChat":
                await send_events(response, self._chat(parameters), failure)
            case "conductor", "WatchActivity":
                await send_events(response, self._activity(), failure)
            case "fake", "WatchState":
                await send_events(response, self._fake_chat(parameters), failure)
            case "conductor", _ if method in _MARKDOWN_KEYS:
                reply = await self._conductor.call(method, **parameters)
                send_json(response, reply | {"blocks": tree(reply[_MARKDOWN_KEYS[method]])})
            case _ if method in _PASSED_ON.get(daemon, ()):
                client = self._fake if daemon == "fake" else self._conductor
                send_json(response, await client.call(method, **parameters))
            case _:
                raise HTTPNotFound

    async def _chat(self, parameters: Json) -> AsyncGenerator[Json, None]:
        trees = LiveTrees()
        async with aclosing(frames(self._conductor.stream("WatchChat", **parameters))) as updates:
            async for update in updates:
                entries = []
                for entry in update["entries"]:
                    entries.append(trees.render(entry) if entry["kind"] == "reply" else entry)
                    # A long history must not hold up other visitors.
                    await asyncio.sleep(0)
                yield update | {"entries": entries}

    async def _activity(self) -> AsyncGenerator[Json, None]:
        call, shown = self._conductor.call, None
        async with aclosing(latest(self._conductor.stream("Changes"))) as changes:
            async for _ in changes:
                status, events, turns, asks = await asyncio.gather(
                    call("Status"), call("Events", limit=_ROWS), call("Turns", limit=_ROWS), call("Asks")
                )
                if (activity := {"status": status, **events, **turns, **asks}) != shown:
                    yield (shown := activity)
                await asyncio.sleep(_ACTIVITY_SECONDS)

    async def _fake_chat(self, parameters: Json) -> AsyncGenerator[Json, None]:
        """The chat's state, with the calls made since the one before."""
        seq, shown = 0, None
        newest_calls = partial(self._fake.call, "Calls", limit=_ROWS, newest=True, bot=parameters.get("bot"))
        async with aclosing(latest(self._fake.stream("WatchState", **parameters))) as states:
            async for state in states:
                page = await newest_calls(since=seq)
                # After a reset of the fake, or a change of the default bot, the timeline starts over.
                if fresh := shown != (page["bot"], page["resets"]):
                    page = await newest_calls()
                seq, shown = page["seq"], (page["bot"], page["resets"])
                yield state | {"timeline": page["calls"], "fresh": fresh or page["more"]}
                await asyncio.sleep(_FAKE_SECONDS)


def failure(error: Exception) -> Json:
    """The page tries again after status 503, and after no other."""
    if isinstance(error, HTTPError):
        return {"error": error.description or error.title, "status": error.status_code}
    if isinstance(error, HarnessError):
        return {"error": str(error), "status": 503 if isinstance(error, Unreachable) else 400}
    log.exception("a request failed")
    return {"error": "internal error; the daemon's log has the cause", "status": 500}
