"""/metrics, for Prometheus."""

from falcon.asgi import Request, Response

from harnessd.ctl.async_client import AsyncClient
from harnessd.web import streams

_SECONDS = 60


class Metrics:
    def __init__(self, conductor: AsyncClient) -> None:
        self._conductor = conductor

    async def on_get(self, _: Request, response: Response) -> None:
        reply = await streams.answered(self._conductor, self._conductor.call("Metrics"), _SECONDS)
        response.content_type, response.text = "text/plain; version=0.0.4; charset=utf-8", reply["text"]
