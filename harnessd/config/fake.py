"""[telegram_fake]: the fake Bot API."""

from typing import Annotated

from msgspec import Meta

from harnessd.config.secrets import SecretRef
from harnessd.config.values import Address, BadValue, Section


class TelegramFake(Section, frozen=True, kw_only=True):
    listen: Annotated[Address, Meta(description="Where bots reach the fake.")] = Address("127.0.0.1:8091")
    control_listen: Annotated[
        Address | None, Meta(description="Also serve the control calls here, as POST /METHOD with JSON.")
    ] = None
    control_token: Annotated[
        SecretRef | None, Meta(description="The Bearer token for `control_listen`, which requires it.")
    ] = None
    throttle: Annotated[
        bool, Meta(description="Apply Telegram's flood limits, and its delays on repeated polls.")
    ] = False
    pin_tokens: Annotated[
        bool, Meta(description="The first token that a bot uses is its only one; any other gets 401.")
    ] = False
    webhook_hosts: Annotated[
        tuple[str, ...], Meta(description='Hosts besides loopback that a webhook may name; "*" is any.')
    ] = ()
    webhook_map: Annotated[
        dict[str, Address],
        Meta(description="Deliver webhooks for these domains by plain HTTP to these local addresses."),
    ] = {}
    hosted_webhook_rules: Annotated[
        bool, Meta(description="Webhooks need HTTPS on port 80, 88, 443 or 8443, as on api.telegram.org.")
    ] = False
    answer_seconds: Annotated[
        float, Meta(gt=0, le=3600, description="How long a bot has to answer a tap, a query or a checkout.")
    ] = 60
    keep_calls: Annotated[int, Meta(ge=1, description="The timeline drops its oldest calls beyond this.")] = (
        2_000_000
    )
    keep_messages: Annotated[int, Meta(ge=1, description="The oldest messages go beyond this many.")] = (
        2_000_000
    )
    keep_megabytes: Annotated[
        int, Meta(ge=1, description="The most that calls may take, and likewise messages and files.")
    ] = 1024

    def __post_init__(self) -> None:
        if self.control_listen and not self.control_token:
            mend = 'Add control_token = "env:FAKE_TOKEN"'
            raise BadValue("the control calls are not served without a token", mend, "control_listen")
