"""Which daemons a config calls for, and which secrets each of them uses."""

from urllib.parse import urlsplit

from harnessd.config import Config, SecretRef
from harnessd.config.fake import TelegramFake
from harnessd.sources.sites import home_site, intake_site

DAEMONS = ("telegram-fake", "events", "conductor", "web")
SERVICES = (*DAEMONS, "once")


def configured(config: Config) -> list[str]:
    """The daemons to run. With no config file, these are the fake and the conductor."""
    wanted = {
        "telegram-fake": config.telegram_fake or config.path is None or talks_to_own_fake(config),
        "events": secrets_of("events", config),
        "conductor": True,
        "web": config.web,
    }
    return [name for name in DAEMONS if wanted[name]]


def secrets_of(service: str, config: Config) -> list[SecretRef]:
    sources = config.events.sources().values()
    for_turns = config.runtime_secrets()
    for_turns += (secret for server in config.mcp.values() for secret in server.secrets)
    bot = config.telegram.token if config.telegram else None
    fake = config.telegram_fake
    used: dict[str, tuple[SecretRef | None, ...]] = {
        "telegram-fake": (fake.control_token if fake and fake.control_listen else None,),
        "events": tuple(source.secret for source in sources),
        "conductor": (
            *dict.fromkeys((*for_turns, *config.transcription_secrets())),
            bot,
            config.alerts.webhook,
            _polling_key(config),
            *(source.token for source in sources),
        ),
        "web": (config.web.token if config.web else None,),
        "once": (*for_turns, config.intake.key if config.intake else None),
    }
    return [secret for secret in used[service] if secret]


def _polling_key(config: Config) -> SecretRef | None:
    """With no token for Redmine, the conductor reads it with the key of [intake], if that is the same site."""
    redmine, intake = config.events.redmine, config.intake
    if not (redmine and intake) or (redmine.url and redmine.token):
        return None
    return intake.key if intake_site(config) == home_site(config, "redmine") else None


def talks_to_own_fake(config: Config) -> bool:
    if config.telegram is None:
        return False
    url = urlsplit(config.telegram.api_url)
    return (
        url.hostname in ("127.0.0.1", "localhost")
        and url.port == (config.telegram_fake or TelegramFake()).listen.port
    )
