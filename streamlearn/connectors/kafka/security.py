"""How to log in to a cluster."""

import ssl
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, SecretStr, model_validator

from streamlearn.aliases import JsonObject
from streamlearn.connectors.kafka.oauth import OAuth, Tokens, tokens_for
from streamlearn.connectors.kafka.registry import context_trusting
from streamlearn.contracts.errors import ConfigError

_UPPER = BeforeValidator(lambda value: value.upper() if isinstance(value, str) else value)


class Security(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    protocol: Annotated[
        Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] | None, _UPPER
    ] = Field(None, description="By default SASL_SSL with a login, and otherwise SSL.")
    mechanism: Annotated[
        Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"], _UPPER
    ] = Field("PLAIN", description="The SASL mechanism.")
    username: str | None = Field(None, description="The SASL user.")
    password: SecretStr | None = Field(None, description="Best given as an environment variable.")
    oauth: OAuth | None = Field(None, description="For OAUTHBEARER: where to get tokens.")
    ca_file: Path | None = Field(None, description="Trusted certificates, if not the system's.")
    cert_file: Path | None = Field(None, description="This client's certificate, for mutual TLS.")
    key_file: Path | None = Field(None, description="Its private key.")
    key_password: SecretStr | None = Field(None, description="Unlocks the private key.")
    check_hostname: bool = Field(True, description="Whether a broker must match its certificate.")

    @property
    def scheme(self) -> str:
        return self.protocol or ("SASL_SSL" if self.username or self.oauth else "SSL")

    def tls_context(self) -> ssl.SSLContext:
        """Raises a ConfigError that names the file at fault."""
        for key, path in self:
            if isinstance(path, Path) and not path.is_file():
                raise ConfigError(f"security.{key}: there is no file {path}.")
        context = context_trusting(self.ca_file, "security.ca_file")
        context.check_hostname = self.check_hostname
        if self.cert_file:
            secret = self.key_password.get_secret_value() if self.key_password else ""
            try:
                context.load_cert_chain(self.cert_file, self.key_file, secret)
            except ssl.SSLError:
                raise ConfigError(
                    f"security: cannot load {self.cert_file} with its key. Check `key_password`, "
                    "and that `cert_file` and `key_file` are a matching pair of PEM files."
                ) from None
        return context

    def for_kafka_python(self, tls: ssl.SSLContext | None) -> JsonObject:
        options: JsonObject = {"security_protocol": self.scheme}
        if self.scheme.endswith("SSL"):
            # A context of our own, since the library mishandles some of its TLS options.
            options |= {"ssl_context": tls, "ssl_check_hostname": self.check_hostname}
        if self.password:
            options["sasl_mechanism"] = self.mechanism
            options["sasl_plain_username"] = self.username
            options["sasl_plain_password"] = self.password.get_secret_value()
        if self.oauth:
            from kafka.net.sasl.oauth import AbstractTokenProvider

            AbstractTokenProvider.register(Tokens)
            options |= {
                "sasl_mechanism": self.mechanism,
                "sasl_oauth_token_provider": tokens_for(self.oauth),
            }
        return options

    @model_validator(mode="after")
    def _has_credentials(self) -> Self:
        if (self.mechanism == "OAUTHBEARER") != (self.oauth is not None):
            raise ValueError("`mechanism: OAUTHBEARER` and `oauth` go together")
        if (
            self.scheme.startswith("SASL")
            and not self.oauth
            and not (self.username and self.password)
        ):
            raise ValueError("SASL needs both `username` and `password`")
        return self
