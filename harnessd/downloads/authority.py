"""Keeps the proxy's certificate authority on disk, so that a turn which downloads nothing loads no cryptography."""

import ssl
from functools import cache
from pathlib import Path

import msgspec

from harnessd.store.migrate import whole_file


class Authority(msgspec.Struct, frozen=True):
    key: bytes
    certificate: bytes
    java_store: bytes

    def server_context(self, host: str) -> ssl.SSLContext:
        from harnessd.downloads.certificates import server_context

        return server_context(self.key, host)


@cache
def authority(state_dir: Path) -> Authority:
    """Nothing outlives a turn that trusts it, so one that is missing or damaged is simply made anew."""
    path = state_dir / "download-authority.json"
    try:
        return msgspec.json.decode(path.read_bytes(), type=Authority)
    except (FileNotFoundError, msgspec.DecodeError):
        from harnessd.downloads.certificates import new_authority

        made = Authority(*new_authority())
        with whole_file(path) as partial:
            partial.write_bytes(msgspec.json.encode(made))
        return made
