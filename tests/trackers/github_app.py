"""The part of the GitHub stand-in that knows one app, installed on the one repository."""

import base64
import json
import time

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from tests.trackers.github_issues import REPO, page
from tests.trackers.stand_in import now

APP_ID, INSTALLATION = 4711, 33


class App:
    routes = (
        ("GET /app", "get_app"),
        ("GET /app/installations", "list_installations"),
        (f"GET {REPO}/installation", "get_installation"),
        (f"POST /app/installations/{INSTALLATION}/access_tokens", "create_token"),
        ("GET /installation/repositories", "list_installed_repositories"),
    )
    app_key = None

    def create_app(self):
        """From now on the agent is the app. Gives its private key as GitHub's download has it."""
        self.app_key, self.login, self.token = rsa.generate_private_key(65537, 2048), "agent-bot[bot]", None
        form = serialization.PrivateFormat.TraditionalOpenSSL
        return self.app_key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption())

    def is_about_app(self, request):
        return request.path.startswith("/app") or request.path.endswith("/installation")

    def check_proof(self, request):
        try:
            message, _, signature = request.headers["Authorization"].removeprefix("Bearer ").rpartition(".")
            header, claims = (json.loads(_decoded(part)) for part in message.split("."))
            self.app_key.public_key().verify(
                _decoded(signature), message.encode(), padding.PKCS1v15(), hashes.SHA256()
            )
        except (ValueError, AttributeError, InvalidSignature):
            return 401, {"message": "A JSON web token could not be decoded"}
        is_current = claims["iat"] <= time.time() < claims["exp"] <= time.time() + 600
        is_ours = (header["alg"], str(claims["iss"])) == ("RS256", str(APP_ID))
        return None if is_current and is_ours else (401, {"message": "Bad credentials"})

    def get_app(self, request):
        return 200, {"id": APP_ID, "slug": "agent-bot"}

    def list_installations(self, request):
        return page(request, [{"id": INSTALLATION, "suspended_at": None}])

    def get_installation(self, request):
        return 200, {"id": INSTALLATION}

    def create_token(self, request):
        self.token = self.token or f"ghs_installation{next(self._ids)}"
        return 201, {"token": self.token, "expires_at": now(3600)}

    def list_installed_repositories(self, request):
        return page(request, [self.repository], "repositories")


def _decoded(part):
    return base64.urlsafe_b64decode(part + "==")
