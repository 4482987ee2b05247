"""The proxy's side towards the outside: finds a host's address, checks it, and asks that very address."""

import asyncio
import ipaddress
import socket
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from urllib.request import getproxies_environment, proxy_bypass

import httpx2

from harnessd.config.hosts import Host, HostPattern, IpAddress
from harnessd.errors import RemoteError
from harnessd.service import http

_SILENCE_SECONDS = 120
_MOST_ADDRESSES = 4
# IPv6 ranges whose last four bytes are an IPv4 address that the traffic ends up at.
_CARRYING_IPV4 = [ipaddress.ip_network(text) for text in ("::/96", "::ffff:0:0/96", "64:ff9b::/96")]


class PrivateAddress(Exception):
    """The host is, or resolves to, an address that is not public and is not listed."""

    def __init__(self, address: Host) -> None:
        self.address = address


@dataclass(frozen=True)
class Download:
    scheme: str
    host: Host
    method: str
    target: bytes
    headers: list[tuple[bytes, bytes]]
    body: bytes


class Upstream:
    def __init__(self, listed: Sequence[HostPattern]) -> None:
        self._listed = listed
        self._routes: dict[tuple[str, Host], tuple[http.Client, list[str]]] = {}

    def check_address(self, host: Host) -> None:
        if (address := host.address) and not is_public(address):  # noqa: SIM102
            if not any(pattern.allows(host) for pattern in self._listed):
                raise PrivateAddress(host)

    @asynccontextmanager
    async def fetch(self, download: Download) -> AsyncIterator[httpx2.Response]:
        """Raises PrivateAddress or RemoteError."""
        scheme, host = download.scheme, download.host
        if (scheme, host) not in self._routes:
            self._routes.setdefault((scheme, host), await self._route(scheme, host))
        client, addresses = self._routes[scheme, host]
        authority = host.authority(443 if scheme == "https" else 80)
        async with AsyncExitStack() as stack:
            for count, address in enumerate(candidates := list(addresses), 1):
                url = httpx2.URL(scheme=scheme, host=address, port=host.port, raw_path=download.target)
                request = client.stream(
                    download.method,
                    str(url),
                    headers=[(b"Host", authority.encode()), *download.headers],
                    content=download.body,
                    extensions={} if address == host.name else {"sni_hostname": host.name},
                )
                try:
                    response = await stack.enter_async_context(request)
                except RemoteError:
                    if count == len(candidates):
                        raise
                else:
                    addresses.sort(key=address.__ne__)  # the next request tries this one first
                    yield response
                    return

    async def aclose(self) -> None:
        for client, _ in self._routes.values():
            await client.aclose()

    async def _route(self, scheme: str, host: Host) -> tuple[http.Client, list[str]]:
        """The name is resolved once, so that it cannot lead elsewhere after it has been checked."""
        proxies = getproxies_environment()
        proxy = None if proxy_bypass(host.authority()) else proxies.get(scheme) or proxies.get("all")
        try:
            found = await asyncio.get_running_loop().getaddrinfo(
                host.name, host.port, type=socket.SOCK_STREAM
            )
        except OSError as error:
            if not proxy:  # behind a proxy, outside names often resolve only there
                raise RemoteError(f"cannot find {host.name}: {error.strerror}") from None
            found = []
        addresses = list(dict.fromkeys(str(each[4][0]) for each in found))
        refusals = []
        for address in list(addresses):
            try:
                self.check_address(Host(address, host.port))
            except PrivateAddress as refusal:
                refusals.append(refusal)
                addresses.remove(address)
        if refusals and (proxy or not addresses):
            raise refusals[0]
        client = http.Client(
            f"{scheme}://{host}",
            silence_seconds=_SILENCE_SECONDS,
            trust_env=False,
            proxy=proxy and (proxy if "://" in proxy else f"http://{proxy}"),
            headers={"Accept-Encoding": "identity"},
        )
        return client, [host.name] if proxy else addresses[:_MOST_ADDRESSES]


def is_public(address: IpAddress) -> bool:
    if isinstance(address, ipaddress.IPv6Address):
        if any(address in network for network in _CARRYING_IPV4):
            return is_public(ipaddress.IPv4Address(address.packed[-4:]))
        if address.sixtofour or address.is_site_local:
            return False
    return address.is_global and not address.is_multicast
