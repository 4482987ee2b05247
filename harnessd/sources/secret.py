"""A webhook secret."""

from hmac import compare_digest


class Secret:
    """Checks credentials in constant time."""

    def __init__(self, value: str) -> None:
        from cryptography.hazmat.primitives import hashes, hmac  # 7 MB, which only the receiver needs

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
    return [compare_digest(expected, claim.encode("latin-1")) for claim in claims if claim is not None]
