"""A webhook secret. Only the receiver loads this, as its library takes 7 MB."""

from cryptography.hazmat.primitives import constant_time, hashes, hmac


class Secret:
    """Checks credentials in constant time."""

    def __init__(self, value: str) -> None:
        self._value = value.encode()
        self._keyed = hmac.HMAC(self._value, hashes.SHA256())

    def signs(self, payload: bytes, claims: list[str | None], prefix: str = "") -> list[bool]:
        """For each signature that was presented, whether it is right."""
        mac = self._keyed.copy()
        mac.update(payload)
        return _compare((prefix + mac.finalize().hex()).encode(), claims)

    def equals(self, claims: list[str | None]) -> list[bool]:
        return _compare(self._value, claims)


def _compare(expected: bytes, claims: list[str | None]) -> list[bool]:
    return [
        constant_time.bytes_eq(expected, claim.encode("latin-1")) for claim in claims if claim is not None
    ]
