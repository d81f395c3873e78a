"""Gets a broker's token by OAuth's client credentials grant."""

import base64
import functools
import json
import ssl
import threading
import time
from pathlib import Path
from urllib import error, parse

from pydantic import BaseModel, ConfigDict, Field, SecretStr, field_validator

from streamlearn.connectors.kafka.client import REQUEST_SECONDS
from streamlearn.connectors.kafka.registry import checked_url, context_trusting
from streamlearn.contracts.errors import StreamlearnError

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
        from urllib import request

        oauth = self._oauth
        form = {"grant_type": "client_credentials"} | (
            {"scope": oauth.scope} if oauth.scope else {}
        )
        asked = request.Request(oauth.token_url, parse.urlencode(form).encode())
        login = base64.b64encode(":".join(oauth.encoded_login()).encode())
        asked.add_unredirected_header("Authorization", f"Basic {login.decode()}")
        context = context_trusting(oauth.ca_file, "security.oauth.ca_file")
        try:
            with request.urlopen(asked, timeout=REQUEST_SECONDS, context=context) as response:
                granted = json.load(response)
            self._token = granted["access_token"]
            self._renew_at = time.monotonic() + _SHARE_OF_LIFE * float(
                granted.get("expires_in", _USUAL_LIFE)
            )
        except (error.HTTPError, ValueError, KeyError, TypeError) as refusal:
            if isinstance(refusal, error.HTTPError) and (
                refusal.code >= 500 or refusal.code == 429
            ):
                raise
            raise StreamlearnError(
                f"{oauth.token_url} gives no token ({refusal}). Check security.oauth."
            ) from None
        except error.URLError as failure:
            if isinstance(failure.reason, ssl.SSLCertVerificationError):
                raise StreamlearnError(
                    f"The certificate of {oauth.token_url} is not trusted. Check "
                    "security.oauth.ca_file."
                ) from None
            raise ConnectionError(f"{oauth.token_url} does not answer: {failure.reason}") from None


@functools.cache
def tokens_for(oauth: OAuth) -> Tokens:
    """One for all of a process's connections."""
    return Tokens(oauth)
