"""The page's own files, and the form that a visitor without the token gets instead."""

import base64
import hashlib
import html
from pathlib import Path

from falcon.asgi import Request, Response

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
FILES = {
    "/" if path.name == "index.html" else f"/{path.name}": (path.read_bytes(), _TYPES[path.suffix])
    for path in Path(__file__).with_name("static").iterdir()
    if path.suffix in _TYPES
}
_SIGN_IN_STYLE = """
:root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif }
form { display: grid; gap: 12px; max-width: 22rem; margin: 20vh auto; padding: 0 16px }
h1, p { margin: 0 }
input, button { font: inherit; padding: 10px 14px; border: 1px solid #8886; border-radius: 10px }
button { background: #4f5bd5; color: white; border: 0 }
"""
SIGN_IN_STYLE_HASH = f"'sha256-{base64.b64encode(hashlib.sha256(_SIGN_IN_STYLE.encode()).digest()).decode()}'"
_SIGN_IN = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>harnessd</title><link rel="icon" href="data:,"><style>{style}</style>
<form><h1>harnessd</h1><p>{lead} Open the link that <code>harnessctl web</code> prints, or paste its token.</p>
<input name="token" type="password" aria-label="Token" placeholder="Token" required autofocus>{participant}
<button>Open</button></form></html>"""


def sign_in(participant: str | None, *, was_wrong: bool) -> bytes:
    return _SIGN_IN.format(
        style=_SIGN_IN_STYLE,
        lead="That token is wrong." if was_wrong else "This page needs its token.",
        participant=f'<input name="participant" type="hidden" value="{html.escape(participant)}">'
        if participant
        else "",
    ).encode(errors="replace")


class Files:
    async def on_get(self, request: Request, response: Response) -> None:
        response.data, kind = FILES[request.path]
        response.content_type = f"{kind}; charset=utf-8"
