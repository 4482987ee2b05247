"""A model client on its own, without a conductor."""

import asyncio

import pytest

from harnessd.agent.messages import Message
from harnessd.agent.model import Request
from harnessd.conductor import turn_wiring
from harnessd.config.model import Llm, Tier, UrlWithQuery
from harnessd.errors import ModelError

HELLO = [Message("user", "hello")]
APIS = ("chat", "messages", "responses")


def using(url, work, tier=None, **settings):
    async def main():
        llm = Llm(base_url=UrlWithQuery(url), **{"retry_seconds": 0, **settings})
        client = turn_wiring.models(llm, {"only": Tier(**{"model": "m", **(tier or {})})})["only"]
        try:
            return await work(client)
        finally:
            await client.aclose()

    return asyncio.run(main())


def ask(server, *replies, messages=HELLO, tools=(), settings=None, on_text=None, meter=None, **tier):
    if replies:
        server.script = replies
    request = Request(messages, tools)
    return using(server.url, lambda client: client.complete(request, on_text, meter), tier, **settings or {})


def failure(server, *replies, **options):
    with pytest.raises(ModelError) as raised:
        ask(server, *replies, **options)
    return raised.value
