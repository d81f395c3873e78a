"""Gets a broker's token by OAuth's client credentials grant."""

import functools
import threading
import time
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING
from urllib import parse

from pydantic import BaseModel, ConfigDict, Field, SecretStr, field_validator

from streamlearn.connectors.kafka.client import REQUEST_SECONDS
from streamlearn.connectors.kafka.registry import checked_url, context_trusting
from streamlearn.contracts.errors import StreamlearnError

if TYPE_CHECKING:
    import httpx2

_SHARE_OF_LIFE = 0.7
_USUAL_LIFE = 300


class OAuth(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    token_url: str = Field(description="The identity provider's token endpoint.")
    client_id: str = Field(description="This client's id there.")
    client_secret: SecretStr = Field(description="Best given as an environment variable.")
    scope: str | None = Field(None, description="The scope to ask for.")
    ca_file: Path | None = Field(
        None, description="Trusted certificates for the provider, if not the system's."
    )
    extensions: dict[str, str] = Field(
        {}, description="Sent with the token, such as `logicalCluster` and `identityPoolId`."
    )

    _check_url = field_validator("token_url")(checked_url)

    def __hash__(self) -> int:
        return hash((self.token_url, self.client_id, self.scope))

    def encoded_login(self) -> tuple[str, str]:
        """The id and the secret, each form-encoded, as RFC 6749 has it for Basic authentication."""
        secret = self.client_secret.get_secret_value()
        return parse.quote_plus(self.client_id), parse.quote_plus(secret)


class Tokens:
    def __init__(self, oauth: OAuth) -> None:
        self._oauth = oauth
        self._lock = threading.Lock()
        self._token = ""
        self._renew_at = 0.0

    def token(self) -> str:
        """Raises OSError if the provider cannot be reached."""
        with self._lock:
            if time.monotonic() >= self._renew_at:
                self._renew()
            return self._token

    def extensions(self) -> dict[str, str]:
        return self._oauth.extensions

    def _renew(self) -> None:
        import httpx2
        from authlib.integrations.httpx_client import OAuth2Client, OAuthError

        oauth = self._oauth
        trusted = context_trusting(oauth.ca_file, "security.oauth.ca_file")
        try:
            with OAuth2Client(
                oauth.client_id,
                oauth.client_secret.get_secret_value(),
                scope=oauth.scope,
                verify=trusted,
                timeout=REQUEST_SECONDS,
            ) as client:
                client.event_hooks["response"] = [_raise_if_busy]
                granted = client.fetch_token(oauth.token_url, grant_type="client_credentials")
            self._token = granted["access_token"]
            life = float(granted.get("expires_in", _USUAL_LIFE))
        except httpx2.HTTPError as failure:
            if "CERTIFICATE_VERIFY_FAILED" in str(failure):
                raise StreamlearnError(
                    f"The certificate of {oauth.token_url} is not trusted. Check "
                    "security.oauth.ca_file."
                ) from None
            raise ConnectionError(f"{oauth.token_url} does not answer: {failure}") from None
        except (OAuthError, ValueError, KeyError, TypeError) as refusal:
            raise StreamlearnError(
                f"{oauth.token_url} gives no token ({refusal}). Check security.oauth."
            ) from None
        self._renew_at = time.monotonic() + _SHARE_OF_LIFE * life


def _raise_if_busy(response: "httpx2.Response") -> None:
    if response.status_code == HTTPStatus.TOO_MANY_REQUESTS:
        response.raise_for_status()


@functools.cache
def tokens_for(oauth: OAuth) -> Tokens:
    """One for all of a process's connections."""
    return Tokens(oauth)
