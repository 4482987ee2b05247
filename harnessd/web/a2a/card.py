"""The agent card."""

from falcon.asgi import Request, Response

from harnessd import __version__
from harnessd.frontend import extension
from harnessd.web.requests import send_json

_ABOUT = (
    "An agent that works in a sandbox, and asks before it does what no rule allows. Name yourself as "
    f"{extension.PARTICIPANT_KEY} in a message's metadata, or in the header {extension.PARTICIPANT_HEADER}."
)
_CHAT_EXTENSION = {
    "uri": extension.URI,
    "description": f"The method {extension.WATCH_METHOD} streams a whole context, and a data part presses a button.",
}
_SKILL = {
    "id": "work",
    "name": "Work in a directory",
    "description": "Reads and changes files, and runs commands. An approval or a question is input-required.",
    "tags": ["code", "shell"],
    "examples": ["Why do the tests fail?", "/help"],
}


class Card:
    def __init__(self, url: str | None) -> None:
        self._url = url

    async def on_get(self, request: Request, response: Response) -> None:
        url = f"{self._url or f'http://{request.netloc}'}/a2a"
        card = {
            "name": "harnessd",
            "description": _ABOUT,
            "version": __version__,
            "supportedInterfaces": [
                {"url": url, "protocolBinding": "JSONRPC", "protocolVersion": version}
                for version in ("1.0", "0.3")
            ],
            "capabilities": {"streaming": True, "pushNotifications": False, "extensions": [_CHAT_EXTENSION]},
            "securitySchemes": {"token": {"httpAuthSecurityScheme": {"scheme": "Bearer"}}},
            "securityRequirements": [{"schemes": {"token": {}}}],
            "defaultInputModes": ["text/plain", "application/octet-stream"],
            "defaultOutputModes": ["text/markdown", "text/plain", "application/octet-stream"],
            "skills": [_SKILL],
        }
        if not (request.get_header("A2A-Version") or "").startswith("1"):
            # Where a client of version 0.3 looks. Newer ones skip what they do not know.
            card |= {"url": url, "preferredTransport": "JSONRPC", "protocolVersion": "0.3.0"}
            card["securitySchemes"] = {
                "token": {"httpAuthSecurityScheme": {"scheme": "Bearer"}, "type": "http", "scheme": "Bearer"}
            }
        send_json(response, card)
