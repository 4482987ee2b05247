"""[llm]: the OpenAI-compatible endpoint."""

from typing import Annotated

from msgspec import Meta

from harnessd.config.secrets import SecretRef
from harnessd.config.values import Section, Url


class Llm(Section, frozen=True, kw_only=True):
    base_url: Annotated[Url, Meta(description="The endpoint, with or without /v1.")]
    key: Annotated[SecretRef | None, Meta(description="Sent as a Bearer token.")] = None
    retry_seconds: Annotated[float, Meta(ge=0, description="How long a failing request is retried.")] = 20
