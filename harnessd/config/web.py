"""[web]: the web page and the A2A endpoint."""

from typing import Annotated

from msgspec import Meta

from harnessd.config.secrets import SecretRef
from harnessd.config.values import Address, Section, Url


class Web(Section, frozen=True, kw_only=True):
    listen: Annotated[Address, Meta(description="Where the page is served.")] = Address("127.0.0.1:8092")
    token: Annotated[SecretRef | None, Meta(description="Admits a visitor; generated if not set.")] = None
    url: Annotated[
        Url | None, Meta(description="Its address for visitors, if a reverse proxy serves it.")
    ] = None
