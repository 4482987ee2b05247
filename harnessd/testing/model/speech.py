"""OpenAI's transcription API, for a "recording" that holds its own words as UTF-8. A WAV file is silent."""

from email import message_from_bytes, policy

from harnessd.testing.model.request import Refusal

_FORMATS = ["flac", "m4a", "mp3", "mp4", "mpeg", "mpga", "oga", "ogg", "wav", "webm"]


def transcript(content_type: str, body: bytes) -> str:
    form = message_from_bytes(f"Content-Type: {content_type}\r\n\r\n".encode() + body, policy=policy.HTTP)
    parts = {part.get_param("name", header="content-disposition"): part for part in form.walk()}
    if "model" not in parts or "file" not in parts:
        raise Refusal("Send a multipart form with a model and a file")
    if (parts["file"].get_filename() or "").rpartition(".")[2] not in _FORMATS:
        raise Refusal(f"Invalid file format. Supported formats: {_FORMATS}")
    data = parts["file"].get_payload(decode=True)
    if isinstance(data, bytes) and data.startswith(b"RIFF"):
        return ""
    try:
        return data.decode() if isinstance(data, bytes) else ""
    except UnicodeDecodeError:
        raise Refusal("The audio file could not be decoded or its format is not supported.") from None
