"""[llm]: the OpenAI-compatible endpoint."""

from typing import Annotated

from msgspec import Meta

from harnessd.config.secrets import SecretRef
from harnessd.config.values import Section, Url


class Llm(Section, frozen=True, kw_only=True):
    base_url: Annotated[Url, Meta(description="The endpoint, with or without /v1.")]
    key: Annotated[SecretRef | None, Meta(description="Sent as a Bearer token.")] = None
    retry_seconds: Annotated[
        float, Meta(ge=0, le=86400, description="How long a request is retried after it first fails.")
    ] = 15
    connect_timeout_seconds: Annotated[
        float, Meta(gt=0, le=86400, description="How long one attempt to connect may take.")
    ] = 5
    timeout_seconds: Annotated[
        float, Meta(gt=0, le=86400, description="How long the model may stay silent, before or in a reply.")
    ] = 180
