"""The proxy's side towards the outside: finds a host's address, checks it, and asks that very address."""

import asyncio
import ipaddress
import socket
import ssl
from collections.abc import AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from functools import cache
from urllib.request import getproxies_environment, proxy_bypass

import httpcore2
import httpx2
from socksio import SOCKSError

from harnessd.config.hosts import Host, HostPattern, IpAddress
from harnessd.downloads.network import Network
from harnessd.errors import RemoteError
from harnessd.text import one_line

_SECONDS = {"connect": 8, "read": 120, "write": 120}
_MOST_ADDRESSES = 4
_FAILURES = (httpcore2.NetworkError, httpcore2.ProtocolError, httpcore2.ProxyError, SOCKSError)
# IPv6 ranges whose last four bytes are an IPv4 address that the traffic ends up at.
_CARRYING_IPV4 = [ipaddress.ip_network(text) for text in ("::/96", "::ffff:0:0/96", "64:ff9b::/96")]
_GLOBAL_UNICAST = ipaddress.ip_network("2000::/3")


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
    """Sends a request as it is given: it keeps no cookie, adds no login and follows no redirect."""

    def __init__(self, listed: Sequence[HostPattern]) -> None:
        self._listed = listed
        self._pools: dict[tuple[str, Host], httpcore2.AsyncConnectionPool] = {}

    def check_address(self, host: Host) -> None:
        is_private = (address := host.address) and not is_public(address)
        if is_private and not any(pattern.allows(host) for pattern in self._listed):
            raise PrivateAddress(host)

    @asynccontextmanager
    async def fetch(self, download: Download) -> AsyncIterator[httpcore2.Response]:
        """Raises PrivateAddress or RemoteError."""
        scheme, host = download.scheme, download.host
        if (scheme, host) not in self._pools:
            self._pools.setdefault((scheme, host), await self._new_pool(scheme, host))
        headers = [(b"Host", host.authority(443 if scheme == "https" else 80).encode()), *download.headers]
        if download.body or download.method in ("POST", "PUT", "PATCH"):
            headers.append((b"Content-Length", b"%d" % len(download.body)))
        request = httpcore2.Request(
            download.method,
            httpcore2.URL(scheme=scheme, host=host.name, port=host.port, target=download.target),
            headers=headers,
            content=download.body,
            extensions={"timeout": _SECONDS},
        )
        try:
            async with aclosing(await self._pools[scheme, host].handle_async_request(request)) as response:
                yield response
        except _FAILURES as error:
            untrusted = "CERTIFICATE_VERIFY_FAILED" in str(error)
            mend = "For a private CA, name its certificate in SSL_CERT_FILE" if untrusted else ""
            raise RemoteError(f"{scheme}://{host}: {one_line(str(error), 200)}", mend) from None

    async def aclose(self) -> None:
        for pool in self._pools.values():
            await pool.aclose()

    async def _new_pool(self, scheme: str, host: Host) -> httpcore2.AsyncConnectionPool:
        """The name is resolved once, so that it cannot lead elsewhere after it has been checked."""
        proxy = _own_proxy(scheme, host)
        addresses = await self._addresses(host, behind_proxy=bool(proxy))
        return httpcore2.AsyncConnectionPool(
            _trust() if scheme == "https" else None,
            proxy,
            max_connections=None,
            max_keepalive_connections=32,
            keepalive_expiry=30,
            network_backend=Network([proxy.url.host.decode()] if proxy else addresses),
        )

    async def _addresses(self, host: Host, behind_proxy: bool) -> list[str]:
        try:
            found = await asyncio.get_running_loop().getaddrinfo(
                host.name, host.port, type=socket.SOCK_STREAM
            )
        except OSError as error:
            if behind_proxy:  # where outside names often resolve only at the proxy
                return []
            raise RemoteError(f"cannot find {host.name}: {error.strerror}") from None
        allowed, refusals = [], []
        for address in dict.fromkeys(str(each[4][0]) for each in found):
            try:
                self.check_address(Host(address, host.port))
                allowed.append(address)
            except PrivateAddress as refusal:
                refusals.append(refusal)
        if refusals and (behind_proxy or not allowed):  # a proxy might choose any of them
            raise refusals[0]
        return allowed[:_MOST_ADDRESSES]


def is_public(address: IpAddress) -> bool:
    if isinstance(address, ipaddress.IPv6Address):
        if any(address in network for network in _CARRYING_IPV4):
            return is_public(ipaddress.IPv4Address(address.packed[-4:]))
        if address.sixtofour or address not in _GLOBAL_UNICAST:
            return False
    return address.is_global and not address.is_multicast


def _own_proxy(scheme: str, host: Host) -> httpcore2.Proxy | None:
    """The one that the conductor's environment names for this host."""
    proxies = getproxies_environment()
    if not (url := proxies.get(scheme) or proxies.get("all")) or proxy_bypass(host.authority()):
        return None
    try:
        parsed = httpx2.Proxy(url if "://" in url else f"http://{url}")
    except (ValueError, httpx2.InvalidURL):  # its message would quote the proxy's password
        raise RemoteError("the proxy that the conductor's environment names cannot be used") from None
    trust = _trust() if parsed.url.scheme == "https" else None
    return httpcore2.Proxy(str(parsed.url), parsed.raw_auth, ssl_context=trust)


@cache
def _trust() -> ssl.SSLContext:
    """Honours SSL_CERT_FILE and SSL_CERT_DIR. httpx's would read the system's certificates for each connection."""
    return ssl.create_default_context()
