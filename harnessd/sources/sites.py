"""Names for sites, so that one site's subjects are never taken for another's."""

import ipaddress
from functools import lru_cache
from urllib.parse import urlsplit

from harnessd.config import Config

_LONGEST = 200


@lru_cache(maxsize=256)
def site_of(url: str) -> str:
    """Host, port and path, without what varies between two spellings of one URL."""
    try:
        parts = urlsplit(url.strip().lower())
    except ValueError:
        return ""
    host = parts.netloc.rpartition("@")[2].removesuffix(":443").removesuffix(":80")
    path = parts.path.rstrip("/").removesuffix("/api/v1").removesuffix("/api/v3")
    return ("github.com" if host == "api.github.com" else host + path)[:_LONGEST]


def site_above(url: str, segments: int) -> str:
    """The site of a page that lies so many path segments below its root."""
    return site_of(url[: 4 * _LONGEST].rsplit("/", segments)[0]) if url else ""


def home_site(config: Config, name: str) -> str:
    """The site that a source's API calls go to; empty if there is none."""
    source = config.events.sources().get(name)
    url = source and (source.public_url or source.url)
    return site_of(url or (config.intake.url if name == "redmine" and config.intake else ""))


def intake_site(config: Config) -> str:
    """As webhooks and polling call it, unless [events.redmine] is about another Redmine."""
    site = site_of(config.intake.url if config.intake else "")
    redmine = config.events.redmine
    elsewhere = redmine and redmine.url and site not in (site_of(redmine.url), home_site(config, "redmine"))
    return site if elsewhere else home_site(config, "redmine")


def may_be_one_site(one: str, other: str) -> bool:
    """A service is often reached by an internal address while it goes by a public name, or the reverse."""
    return one == other or is_internal(one) or is_internal(other)


def is_internal(site: str) -> bool:
    try:
        host = urlsplit(f"//{site}").hostname or ""
        return ("." not in host and ":" not in host) or ipaddress.ip_address(host).is_private
    except ValueError:
        return False
