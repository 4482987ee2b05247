"""Acting as a GitHub App: its private key buys a token for each installation, which lasts an hour."""

import base64
import time

import msgspec
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from harnessd.config import SecretRef
from harnessd.config.secrets import hide
from harnessd.errors import ConfigError
from harnessd.sources.api.http import Http, ServiceError
from harnessd.sources.api.pulls import repo_path
from harnessd.sources.delivery import seconds

_CLOCK_SLACK_SECONDS = 60
_PROOF_SECONDS = 480  # GitHub refuses one that lasts over ten minutes
# A token is renewed this long before its end, so that it outlasts a slow git command.
_RENEWAL_SECONDS = 1200


class _Installation(msgspec.Struct):
    id: int
    suspended_at: str | None = None


class _Token(msgspec.Struct):
    token: str
    expires_at: str


class App:
    def __init__(self, http: Http, app_id: int, key: SecretRef) -> None:
        self._http = http
        self._id = str(app_id)
        self._key = _private_key(key)
        self._tokens: dict[int, _Token] = {}
        self._installations: dict[str, int] = {}  # by owner

    async def login(self) -> str:
        return f"{await self._http.get('/app', str, under='slug')}[bot]"

    async def installations(self) -> list[int]:
        found = await self._http.pages("/app/installations", _Installation)
        return [one.id for one in found if not one.suspended_at]

    async def bearer(self, path: str) -> str:
        """The credential for a request. Calls about the app itself take a proof that is signed with its key."""
        match path.split("/")[1:]:
            case ["app", *_] | ["repos", _, _, "installation"]:
                return self._proof()
            case ["repos", owner, name, *_]:
                return await self.token_for(f"{owner}/{name}")
        installations = [*self._tokens] or await self.installations()
        if not installations:
            raise ServiceError(
                "the app is installed nowhere", "Install it on your repositories", permanent=True
            )
        return await self.token_of(installations[0])

    async def token_for(self, repo: str) -> str:
        owner = repo.partition("/")[0].lower()
        if owner not in self._installations:
            self._installations[owner] = await self._http.get(
                f"{repo_path(repo)}/installation", int, under="id"
            )
        return await self.token_of(self._installations[owner])

    async def token_of(self, installation: int) -> str:
        token = self._tokens.get(installation)
        if not token or (seconds(token.expires_at) or 0) < self._now() + _RENEWAL_SECONDS:
            response = await self._http.send("POST", f"/app/installations/{installation}/access_tokens")
            token = self._tokens[installation] = self._http.decode(response, _Token)
            hide(token.token)
        return token.token

    def forget(self) -> None:
        """After a refusal: the app may have been installed anew, or its token revoked."""
        self._tokens.clear()
        self._installations.clear()

    def _now(self) -> int:
        return int(time.time() + self._http.clock_offset)

    def _proof(self) -> str:
        """A JSON Web Token."""
        claims = {
            "iat": self._now() - _CLOCK_SLACK_SECONDS,
            "exp": self._now() + _PROOF_SECONDS,
            "iss": self._id,
        }
        message = b".".join(
            _encoded(msgspec.json.encode(part)) for part in ({"alg": "RS256", "typ": "JWT"}, claims)
        )
        return (
            message + b"." + _encoded(self._key.sign(message, padding.PKCS1v15(), hashes.SHA256()))
        ).decode()


def _private_key(secret: SecretRef) -> rsa.RSAPrivateKey:
    try:
        key = serialization.load_pem_private_key(secret.resolve().encode(), None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, rsa.RSAPrivateKey):
        mend = "With app_id, it must name the .pem file from the app's settings"
        raise ConfigError(f"{secret.where}: {secret!r} is not an app's private key", mend)
    return key


def _encoded(data: bytes) -> bytes:
    return base64.urlsafe_b64encode(data).rstrip(b"=")
