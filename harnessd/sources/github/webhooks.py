"""Webhooks from GitHub."""

from harnessd.config.sources import Source
from harnessd.sources import forge
from harnessd.sources.delivery import Delivery, proven
from harnessd.sources.kind import SourceKind
from harnessd.sources.secret import Secret
from harnessd.store.event import Event


def verify(delivery: Delivery, secret: Secret, settings: Source) -> bool:
    return proven(secret.signs(delivery.body, [delivery.header("X-Hub-Signature-256")], "sha256="))


def normalise(delivery: Delivery) -> Event:
    event = forge.normalise(GITHUB, delivery.name_in("X-GitHub-Event"), delivery.form_payload())
    event.delivery = delivery.name_in("X-GitHub-Delivery")
    return event


GITHUB = SourceKind(
    name="github",
    title="GitHub",
    verify=verify,
    normalise=normalise,
    api="harnessd.sources.github.api:GitHubApi",
    identifies_reviews=True,
)
