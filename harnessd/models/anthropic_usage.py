"""Tokens as Anthropic reports them, in a reply and in Claude Code's transcript."""

from msgspec import Struct

from harnessd.agent.messages import Usage


class _CacheCreation(Struct):
    ephemeral_1h_input_tokens: int | None = None


class AnthropicUsage(Struct):
    input_tokens: int | None = None  # only those that the cache neither gave nor took
    cache_creation_input_tokens: int | None = None
    cache_creation: _CacheCreation | None = None
    cache_read_input_tokens: int | None = None
    output_tokens: int | None = None

    def counted(self) -> Usage:
        cached, written = self.cache_read_input_tokens or 0, self.cache_creation_input_tokens or 0
        for_an_hour = (self.cache_creation or _CacheCreation()).ephemeral_1h_input_tokens or 0
        read = (self.input_tokens or 0) + cached + written
        return Usage(read, self.output_tokens or 0, cached, written, min(for_an_hour, written))
