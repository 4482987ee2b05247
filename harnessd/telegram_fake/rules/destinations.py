"""Where the fake may deliver a webhook's updates."""

import ipaddress

from harnessd.config.fake import TelegramFake
from harnessd.config.values import Address
from harnessd.telegram_fake.markup import HttpUrl, parse_http_url
from harnessd.telegram_fake.state.world import World


def destination(world: World, url: HttpUrl) -> HttpUrl | None:
    """The URL itself, or the local one that its host is mapped to. None if the fake may not go there."""
    mapped = {host.strip().lower(): address for host, address in world.settings.webhook_map.items()}
    if address := world.storage.ledger.webhook_map.get(url.host) or mapped.get(url.host):
        url = local_url(Address(str(address)))._replace(userinfo=url.userinfo, path=url.path)
    return url if may_reach(url, world.settings) else None


def local_url(address: Address) -> HttpUrl:
    return parse_http_url(f"http://{'' if address.host else '127.0.0.1'}{address}")


def may_reach(url: HttpUrl, settings: TelegramFake) -> bool:
    allowed = {host.strip().lower() for host in settings.webhook_hosts}
    address = address_of(url.host)
    return bool(address and address.is_loopback) or not allowed.isdisjoint(("*", url.host))


def address_of(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    """No name but localhost is looked up, since what a name resolves to can change."""
    try:
        return ipaddress.ip_address("127.0.0.1" if host == "localhost" else host.strip("[]"))
    except ValueError:
        return None
