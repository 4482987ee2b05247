"""What the TUI and the A2A endpoint agree on beyond A2A itself: a whole chat, rather than one task."""

from harnessd.frontend.frames import Json

URI = "urn:harnessd:a2a:chat:v1"
WATCH_METHOD = "harnessd/WatchChat"
FILE_METHOD = "harnessd/GetFile"
# The context id of the chat that a participant has in every front end.
OWN_CONTEXT = "own"
PARTICIPANT_KEY = "participant_id"
PARTICIPANT_HEADER = "X-Participant-Id"


class LiveTexts:
    """One end's memory of the live replies, so that only what they gain crosses the network."""

    def __init__(self) -> None:
        self._texts: dict[int, str] = {}

    def shorten(self, entry: Json) -> Json:
        before = self._swap(entry)
        kept = len(before) if entry["text"].startswith(before) else 0
        return entry | {"text": entry["text"][kept:], "kept": kept}

    def restore(self, entry: Json) -> Json:
        entry = entry | {"text": self._texts.get(entry["id"], "")[: entry["kept"]] + entry["text"]}
        self._swap(entry)
        return entry

    def _swap(self, entry: Json) -> str:
        before = self._texts.pop(entry["id"], "")
        if entry["state"] == "live":
            self._texts[entry["id"]] = entry["text"]
        return before
