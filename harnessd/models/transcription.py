"""Speech to text, over OpenAI's transcription API."""

import io
import mimetypes
import wave
from pathlib import PurePath

import msgspec

from harnessd.agent.messages import Attachment
from harnessd.config import redact
from harnessd.config.model import Provider, Transcription
from harnessd.errors import ModelError
from harnessd.models.endpoint import Endpoint
from harnessd.service.http import retry_after
from harnessd.text import one_line
from harnessd.waiting import retry

_SECONDS = 120
_TRIES = 3
# The API goes by the file's extension, and does not take those that some apps give an Ogg file.
_EXTENSIONS = {".oga": ".ogg", ".opus": ".ogg", ".weba": ".webm"}


class _Transcript(msgspec.Struct):
    text: str


class Transcriber:
    def __init__(self, settings: Transcription, provider: Provider) -> None:
        self._settings = settings
        self._endpoint = Endpoint(provider, "transcription")

    async def __call__(self, audio: Attachment) -> str:
        """Raises ModelError."""
        return await retry(lambda: self._ask(audio), tries=_TRIES, seconds=20)

    async def check(self) -> str:
        """Sends a second of silence, once. Raises ModelError."""
        with wave.open(sound := io.BytesIO(), "wb") as file:
            file.setparams((1, 2, 16_000, 0, "NONE", ""))
            file.writeframes(bytes(32_000))
        try:
            await self._ask(Attachment("voice.wav", "audio/wav", sound.getvalue()))
        finally:
            await self._endpoint.http.aclose()
        return f"{self._settings.model} at {self._endpoint.root} takes a recording"

    async def _ask(self, audio: Attachment) -> str:
        endpoint, settings = self._endpoint, self._settings
        headers = endpoint.headers("chat", {})
        del headers["content-type"]
        extension = PurePath(audio.name).suffix.lower() or mimetypes.guess_extension(audio.mime_type) or ""
        fields = {"model": settings.model, "response_format": "json", "language": settings.language}
        response = await endpoint.http.request(
            "POST",
            endpoint.url("/audio/transcriptions"),
            _SECONDS,
            headers=headers,
            data={name: value for name, value in fields.items() if value},
            files={"file": (f"voice{_EXTENSIONS.get(extension, extension)}", audio.data)},
        )
        if (status := response.status_code) != 200:
            raise ModelError(
                f"{endpoint.root} answered {status}: {one_line(redact(response.text), 200)}",
                permanent=status < 500 and status not in (408, 429),
                retry_after=retry_after(response.headers, 60),
            )
        try:
            return msgspec.json.decode(response.content, type=_Transcript).text
        except ValueError:
            mend = "Check [transcription] base_url"
            raise ModelError(f"{endpoint.root} sent no transcript", mend, permanent=True) from None
