"""The HTTP proxy that a sandbox's commands talk to. It ends their TLS, and passes on only what downloads."""

import asyncio
import socket
from contextlib import aclosing, suppress
from http import HTTPStatus
from typing import Protocol
from urllib.parse import urlsplit

import h11
import httpcore2

from harnessd.agent.workspace import SandboxPolicy
from harnessd.config.hosts import Host
from harnessd.downloads.authority import Authority, authority
from harnessd.downloads.upstream import Download, PrivateAddress, Upstream
from harnessd.errors import DownloadRefused, RemoteError

_MOST_CONNECTIONS = 256
_LONGEST_HEAD_BYTES = 16 * 1024
_LONGEST_GIT_REQUEST_BYTES = 1024 * 1024
_LONGEST_API_REQUEST_BYTES = 16 * 1024 * 1024
_READ_BYTES = 64 * 1024
_PORTS = {"http": 80, "https": 443}
# Anything else could carry a credential, or make a server take a GET for a write.
_REQUEST_HEADERS = {
    *(b"accept", b"accept-encoding", b"user-agent", b"range", b"if-range", b"if-none-match"),
    *(b"if-modified-since", b"cache-control", b"pragma", b"git-protocol"),
}
_BODY_HEADERS = {b"content-type", b"content-encoding"}
_ONLY_FOR_THE_PROXY = {
    *(b"host", b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization", b"te"),
    *(b"transfer-encoding", b"content-length", b"expect", b"upgrade"),
}
_DROPPED_FROM_RESPONSES = {
    b"connection",
    b"keep-alive",
    b"transfer-encoding",
    b"upgrade",
    b"alt-svc",
    b"set-cookie",
}


class Guard(Protocol):
    async def admit(self, host: Host) -> None:
        """Raises DownloadRefused unless commands may download from the host. May wait for a person."""

    def line_for(self, host: Host) -> str:
        """Which line of the config would allow it."""

    def note(self, problem: str) -> None:
        """Tell the model, since many tools show only the status of a failed request."""


async def serve(
    listener: socket.socket, policy: SandboxPolicy, guard: Guard, *, only_downloads: bool = True
) -> None:
    """Until cancelled. Without `only_downloads`, any request passes whole, as a server that calls an API needs."""
    async with aclosing(Upstream(policy.hosts)) as upstream:
        await _Proxy(authority(policy.state_dir), guard, upstream, only_downloads).serve(listener)


class _Proxy:
    def __init__(self, authority: Authority, guard: Guard, upstream: Upstream, only_downloads: bool) -> None:
        self._read_request = _download if only_downloads else _any_request
        self._authority = authority
        self._guard = guard
        self._upstream = upstream
        self._connections: set[asyncio.Task[None]] = set()

    async def serve(self, listener: socket.socket) -> None:
        server = await asyncio.start_server(self._accept, sock=listener.dup(), backlog=_MOST_CONNECTIONS)
        try:
            await asyncio.Future()
        finally:
            server.close()
            for task in self._connections:
                task.cancel()
            await asyncio.gather(*self._connections, return_exceptions=True)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(self._connections) >= _MOST_CONNECTIONS:
            writer.transport.abort()
            return
        task = asyncio.create_task(self._converse(_Peer(reader, writer)))
        self._connections.add(task)
        task.add_done_callback(self._connections.discard)

    async def _converse(self, peer: "_Peer") -> None:
        tunnel: Host | None = None
        try:
            with suppress(OSError, h11.ProtocolError):
                while isinstance(request := await peer.next_event(), h11.Request):
                    if request.method == b"CONNECT" and tunnel is None:
                        tunnel = await self._open_tunnel(peer, request)
                    elif not await self._answer(peer, request, tunnel):
                        break
        except DownloadRefused as refusal:
            with suppress(OSError, h11.ProtocolError):
                await peer.fail(HTTPStatus.FORBIDDEN, str(refusal))
        except asyncio.CancelledError:
            peer.writer.transport.abort()
        finally:
            peer.writer.close()

    async def _open_tunnel(self, peer: "_Peer", request: h11.Request) -> Host:
        """The host is judged only with the first request, so that no client times out in its handshake."""
        host = _host(request.target.decode(), _PORTS["https"])
        context = self._authority.server_context(host.name)
        await peer.next_event()
        peer.writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        peer.start_over()
        # Some clients tunnel plain HTTP too.
        if host.port != _PORTS["http"]:
            await peer.writer.start_tls(context)
        return host

    async def _answer(self, peer: "_Peer", request: h11.Request, tunnel: Host | None) -> bool:
        """Whether the connection can take another request."""
        try:
            download = await self._read_request(peer, request, *_destination(peer, request, tunnel))
            try:
                self._upstream.check_address(download.host)
                await self._guard.admit(download.host)
                async with self._upstream.fetch(download) as response:
                    await peer.relay(response)
            except PrivateAddress as refusal:
                address = refusal.address
                named = "is" if address == download.host else f"resolves to {address},"
                problem = f"{download.host} {named} a private address. {self._guard.line_for(address)}"
                raise DownloadRefused(problem) from None
        except DownloadRefused as refusal:
            self._guard.note(str(refusal))
            raise
        except RemoteError as error:
            self._guard.note(f"A download failed: {error}")
            await peer.fail(HTTPStatus.BAD_GATEWAY, str(error))
            return False
        return peer.next_cycle()


class _Peer:
    """A command's connection."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self.writer = writer
        self.start_over()

    def start_over(self) -> None:
        self._http = h11.Connection(h11.SERVER, _LONGEST_HEAD_BYTES)

    def next_cycle(self) -> bool:
        if reusable := self._http.our_state is self._http.their_state is h11.DONE:
            self._http.start_next_cycle()
        return reusable

    async def next_event(self) -> object:
        while (event := self._http.next_event()) is h11.NEED_DATA:
            if self._http.they_are_waiting_for_100_continue:
                await self._send(h11.InformationalResponse(status_code=100, headers=[]))
            self._http.receive_data(await self._reader.read(_READ_BYTES))
        return event

    async def relay(self, response: httpcore2.Response) -> None:
        headers = [pair for pair in response.headers if pair[0].lower() not in _DROPPED_FROM_RESPONSES]
        reason = response.extensions["reason_phrase"]
        await self._send(h11.Response(status_code=response.status, headers=headers, reason=reason))
        async with aclosing(response.aiter_stream()) as pieces:
            async for piece in pieces:
                await self._send(h11.Data(piece))
        await self._send(h11.EndOfMessage())

    async def fail(self, status: HTTPStatus, text: str) -> None:
        """Once a response has begun this raises, and the broken connection tells the client."""
        body = f"harnessd: {text}\n".encode()
        headers = [
            ("Content-Type", "text/plain"),
            ("Content-Length", str(len(body))),
            ("Connection", "close"),
        ]
        await self._send(h11.Response(status_code=status, headers=headers, reason=status.phrase))
        await self._send(h11.Data(body))
        # Closing with an upload unread would reset the connection before the client has read the answer.
        with suppress(TimeoutError):
            async with asyncio.timeout(1):
                while self._http.their_state is h11.SEND_BODY:
                    await self.next_event()

    async def _send(self, event: h11.Event) -> None:
        if self.writer.is_closing():
            raise ConnectionResetError
        self.writer.writelines(self._http.send_with_data_passthrough(event) or ())
        await self.writer.drain()


def _destination(peer: _Peer, request: h11.Request, tunnel: Host | None) -> tuple[str, Host, str]:
    target = request.target.decode()
    if tunnel:
        scheme, host = "https" if peer.writer.get_extra_info("ssl_object") else "http", tunnel
    else:
        scheme, _, rest = target.partition("://")
        if scheme not in _PORTS:
            raise DownloadRefused("This is a proxy for http and https only.")
        authority, _, path = rest.partition("/")
        host, target = _host(authority.rpartition("@")[2], _PORTS[scheme]), f"/{path}"
    # Hosts share servers, so a request for another one would get past the list.
    named = dict(request.headers).get(b"host", b"").decode(errors="replace")
    if not target.startswith("/") or (named and _host(named, host.port) != host):
        raise DownloadRefused(f"A request to {host} named another host.")
    return scheme, host, target


async def _any_request(peer: _Peer, request: h11.Request, scheme: str, host: Host, target: str) -> Download:
    body = await _body(peer, host, _LONGEST_API_REQUEST_BYTES, "its body is too long")
    headers = [(name, value) for name, value in request.headers if name not in _ONLY_FOR_THE_PROXY]
    return Download(scheme, host, request.method.decode(), target.encode(), headers, body)


async def _download(peer: _Peer, request: h11.Request, scheme: str, host: Host, target: str) -> Download:
    method, url = request.method.decode(), urlsplit(f"//host{target}")
    is_gits = (b"content-type", b"application/x-git-upload-pack-request") in list(request.headers)
    fetches = method == "POST" and is_gits and target.endswith("/git-upload-pack") and target == url.path
    if (method not in ("GET", "HEAD") and not fetches) or "service=git-receive-pack" in url.query:
        raise DownloadRefused(
            f"{method} {host}{url.path[:80]} was refused: commands may only download (GET, HEAD, git fetch)."
        )
    body = await _body(
        peer, host, _LONGEST_GIT_REQUEST_BYTES if fetches else 0, "a download sends no such body"
    )
    headers = [
        (name, value)
        for name, value in request.headers
        if name in _REQUEST_HEADERS or (fetches and name in _BODY_HEADERS)
    ]
    return Download(scheme, host, method, target.encode(), headers, body)


async def _body(peer: _Peer, host: Host, longest: int, refusal: str) -> bytes:
    body = bytearray()
    while isinstance(event := await peer.next_event(), h11.Data):
        body += event.data
        if len(body) > longest:
            raise DownloadRefused(f"A request to {host} was refused: {refusal}.")
    return bytes(body)


def _host(authority: str, default_port: int) -> Host:
    try:
        return Host.parse(authority, default_port)
    except ValueError:
        raise DownloadRefused("A request named no valid host.") from None
