"""Webhooks from Gitea and Forgejo."""

from harnessd.config.sources import Source
from harnessd.sources import forge
from harnessd.sources.delivery import Delivery, proven
from harnessd.sources.kind import SourceKind
from harnessd.sources.secret import Secret
from harnessd.store.event import Event


def verify(delivery: Delivery, secret: Secret, settings: Source) -> bool:
    claims = [delivery.header("X-Gitea-Signature"), delivery.header("X-Forgejo-Signature")]
    # With form encoding, the signature covers the JSON inside the form.
    return proven(secret.signs(delivery.form_payload(), claims))


def normalise(delivery: Delivery) -> Event:
    name = delivery.name_in("X-Gitea-Event") or delivery.name_in("X-Forgejo-Event")
    event = forge.normalise(GITEA, name, delivery.form_payload())
    event.delivery = delivery.name_in("X-Gitea-Delivery") or delivery.name_in("X-Forgejo-Delivery")
    return event


GITEA = SourceKind(
    name="gitea", title="Gitea", verify=verify, normalise=normalise, api="harnessd.sources.gitea.api:GiteaApi"
)
