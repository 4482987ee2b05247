"""A web server on a loopback address, with TLS from a private authority, that records what it is asked."""

import ssl
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple


class Seen(NamedTuple):
    method: str
    path: str
    headers: dict


def new_authority(folder, names="IP:127.0.0.2,IP:127.0.0.3,DNS:*.example.org"):
    """Gives ca.pem, and leaves server.pem beside it."""
    key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    for command in (
        f"openssl req -x509 {key} -keyout ca.key -out ca.pem -subj /CN=authority -addext keyUsage=keyCertSign",
        f"openssl req -x509 {key} -keyout server.key -out server.pem -subj /CN=site -CA ca.pem -CAkey ca.key "
        f"-addext subjectAltName={names} -addext basicConstraints=CA:FALSE",
    ):
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return Path(folder, "ca.pem")


class Handler(SimpleHTTPRequestHandler):
    """Serves files. /to/URL redirects, /cut breaks off, /cookie sets one and hangs up, and every write succeeds."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def parse_request(self):
        if parsed := super().parse_request():
            self.server.seen.append(
                Seen(self.command, self.path, {k.lower(): v for k, v in self.headers.items()})
            )
        return parsed

    def do_GET(self):
        if self.path.startswith("/to/"):
            self.answer(302, Location=self.path.removeprefix("/to/"))
        elif self.path == "/cookie":
            self.answer(200, b"set", Set_Cookie="session=1; Path=/")
            self.close_connection = True
        elif self.path == "/cut":
            self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n")
            self.close_connection = True
        else:
            super().do_GET()

    def do_PUT(self):
        self.body()
        self.answer(200, b"{}")

    do_POST = do_DELETE = do_PUT  # noqa: N815

    def body(self):
        return self.rfile.read(int(self.headers.get("Content-Length", 0)))

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class GitHandler(Handler):
    """Serves its directory's repository at any path, over git's smart protocol."""

    def do_GET(self):
        self.git("advertisement", "--advertise-refs", before=b"001e# service=git-upload-pack\n0000")

    def do_POST(self):
        self.git("result", given=self.body())

    def git(self, kind, *options, given=b"", before=b""):
        command = ["git", "upload-pack", "--stateless-rpc", *options, self.directory]
        output = subprocess.run(command, input=given, capture_output=True, check=True).stdout
        self.answer(200, before + output, Content_Type=f"application/x-git-upload-pack-{kind}")


class Site(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, directory, authority=None, address="127.0.0.2", port=0, handler=Handler):
        super().__init__((address, port), partial(handler, directory=directory))
        self.directory, self.seen = Path(directory), []
        self.host = f"{address}:{self.server_address[1]}"
        self.url = f"{'https' if authority else 'http'}://{self.host}"
        if authority:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(authority.with_name("server.pem"), authority.with_name("server.key"))
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, *_):
        """Clients hang up, and refuse certificates."""

    def __exit__(self, *details):
        self.shutdown()
        super().__exit__(*details)
