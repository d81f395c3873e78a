"""Gets a broker's token by OAuth's client credentials grant."""

import base64
import functools
import json
import threading
import time
from urllib import error, parse

from pydantic import BaseModel, ConfigDict, Field, SecretStr, field_validator

from streamlearn.connectors.kafka.client import REQUEST_SECONDS
from streamlearn.connectors.kafka.registry import checked_url
from streamlearn.contracts.errors import StreamlearnError

_SHARE_OF_LIFE = 0.7
_USUAL_LIFE = 300


class OAuth(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    token_url: str = Field(description="The identity provider's token endpoint.")
    client_id: str = Field(description="This client's id there.")
    client_secret: SecretStr = Field(description="Best given as an environment variable.")
    scope: str | None = Field(None, description="The scope to ask for.")

    _check_url = field_validator("token_url")(checked_url)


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
        return {}

    def _renew(self) -> None:
        from urllib import request

        oauth = self._oauth
        form = {"grant_type": "client_credentials"} | (
            {"scope": oauth.scope} if oauth.scope else {}
        )
        asked = request.Request(oauth.token_url, parse.urlencode(form).encode())
        login = base64.b64encode(
            f"{oauth.client_id}:{oauth.client_secret.get_secret_value()}".encode()
        )
        asked.add_unredirected_header("Authorization", f"Basic {login.decode()}")
        try:
            with request.urlopen(asked, timeout=REQUEST_SECONDS) as response:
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


@functools.cache
def tokens_for(oauth: OAuth) -> Tokens:
    """One for all of a process's connections."""
    return Tokens(oauth)
