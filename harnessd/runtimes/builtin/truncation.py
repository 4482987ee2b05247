"""Notices a server that drops part of a request without a word, as Ollama does beyond its context."""

import re
from collections.abc import Sequence

from harnessd.agent.messages import Message
from harnessd.errors import ContextOverflow

_FEWEST_JUDGED_TOKENS = 2000
_OLLAMA_CONTEXT = 4096
# Tokenizers take indentation and rules of dashes in long strides.
_RUN = re.compile(r"([\W_])\1{2,}")


class Truncated(ContextOverflow):
    def __init__(self, read: int, sent: int) -> None:
        super().__init__(
            f"The model server read only {read:,} of about {sent:,} tokens, and dropped the rest",
            "Raise its context (for Ollama, set OLLAMA_CONTEXT_LENGTH=65536), and set context_tokens to the same",
            permanent=True,
        )
        # It drops whole messages, so its context may be larger than what it read.
        self.likely_context = max(read, _OLLAMA_CONTEXT)


class TruncationWatch:
    def __init__(self, tool_tokens: int) -> None:
        self._tool_tokens = (
            tool_tokens // 2
        )  # some servers show tools to the model in a shorter form than JSON
        self._first: tuple[int, int] | None = None  # sent and read, since the history last lost anything
        self._sizes: dict[str, int] = {}

    def forget(self) -> None:
        self._first, self._sizes = None, {}

    def check(self, messages: Sequence[Message], read: int) -> Truncated | None:
        """The sign is a count far below ours, or one somewhat below it that has not grown with the history."""
        texts = (
            text for each in messages for text in (each.content, *(c.arguments for c in each.tool_calls))
        )
        sent = self._tool_tokens + sum(map(self._size, texts))
        first_sent, first_read = self._first = self._first or (sent, read)
        has_stalled = read < 0.9 * sent and read + 300 < first_read + 0.6 * (sent - first_sent)
        is_truncated = sent >= _FEWEST_JUDGED_TOKENS and (read < 0.6 * sent or has_stalled)
        return Truncated(read, sent) if is_truncated else None

    def _size(self, text: str) -> int:
        """A low estimate, in any script: a false alarm would throw a good reply away."""
        if text not in self._sizes:
            self._sizes[text] = len(_RUN.sub(r"\1", text)) // 4
        return self._sizes[text]
