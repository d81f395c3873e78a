"""Where a cluster is, how to log in, and what its failures mean."""

import contextlib
import importlib.util
import re
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Generic, Literal, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, SecretStr, model_validator

from streamlearn.connectors.kafka.client import Client, Consumer
from streamlearn.contracts.errors import ConfigError, Disconnected, StreamlearnError, did_you_mean

T = TypeVar("T")
ClientName = Literal["kafka-python", "confluent"]
_UPPER = BeforeValidator(lambda value: value.upper() if isinstance(value, str) else value)
_LASTING = re.compile(r"authori[sz]|authenticat|too_?large|invalid_?record|unsupported", re.I)
_GRACE_SECONDS = 5


class Security(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    protocol: Annotated[
        Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] | None, _UPPER
    ] = Field(None, description="By default SASL_SSL with a username, and otherwise SSL.")
    mechanism: Annotated[Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"], _UPPER] = Field(
        "PLAIN", description="The SASL mechanism."
    )
    username: str | None = Field(None, description="The SASL user.")
    password: SecretStr | None = Field(None, description="Best given as an environment variable.")
    ca_file: Path | None = Field(None, description="Trusted certificates, if not the system's.")
    cert_file: Path | None = Field(None, description="This client's certificate, for mutual TLS.")
    key_file: Path | None = Field(None, description="Its private key.")
    key_password: SecretStr | None = Field(None, description="Unlocks the private key.")
    check_hostname: bool = Field(True, description="Whether a broker must match its certificate.")

    @property
    def scheme(self) -> str:
        return self.protocol or ("SASL_SSL" if self.username else "SSL")

    def tls_context(self) -> ssl.SSLContext:
        """Raises a ConfigError that names the file at fault."""
        for key, path in self:
            if isinstance(path, Path) and not path.is_file():
                raise ConfigError(f"security.{key}: there is no file {path}.")
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
        except ssl.SSLError:
            raise ConfigError(f"security.ca_file: {self.ca_file} is not a PEM file.") from None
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

    @model_validator(mode="after")
    def _has_credentials(self) -> Self:
        if self.scheme.startswith("SASL") and not (self.username and self.password):
            raise ValueError("SASL needs both `username` and `password`")
        return self


@dataclass(frozen=True)
class Connection:
    brokers: tuple[str, ...]
    library: ClientName
    security: Security | None

    @classmethod
    def of(cls, brokers: str | list[str], library: ClientName, security: Security | None) -> Self:
        listed = brokers.split(",") if isinstance(brokers, str) else brokers
        addresses = sorted(address.strip() for address in listed)
        if not addresses or not all(re.fullmatch(r"(\[.+\]|[\w.-]+)(:\d+)?", a) for a in addresses):
            raise ValueError("`brokers` should be host:port, or several separated by commas")
        if library == "confluent" and importlib.util.find_spec("confluent_kafka") is None:
            raise ValueError("`client`: confluent needs `pip install 'streamlearn[confluent]'`")
        return cls(tuple(addresses), library, security)

    def __str__(self) -> str:
        return ",".join(self.brokers)

    def client(self) -> Client:
        # For confluent this is only a check: it would report a bad file as a failure to connect.
        tls = self.security.tls_context() if self.security else None
        if self.library == "confluent":
            from streamlearn.connectors.kafka.confluent import ConfluentClient

            return ConfluentClient(self)
        from streamlearn.connectors.kafka.kafka_python import KafkaPythonClient

        return KafkaPythonClient(self, tls)

    @contextlib.contextmanager
    def explaining(self, doing: str) -> Iterator[None]:
        """Sorts a client's errors into those that waiting can cure, and those that it cannot."""
        try:
            yield
        except Exception as raised:
            error: BaseException = raised
            # confluent-kafka runs callbacks with a fatal error pending, which Python then wraps.
            while isinstance(error, SystemError) and error.__cause__:
                error = error.__cause__
            library = type(error).__module__.partition(".")[0]
            if not isinstance(error, OSError) and library not in ("kafka", "cimpl"):
                raise
            message = f"Kafka at {self}: cannot {doing} ({str(error).rstrip('.')})."
            if _LASTING.search(repr(error)):
                raise StreamlearnError(message) from None
            hint = " Check that the broker is up, and `brokers` and `security`." * (
                doing == "connect"
            )
            raise Disconnected(message + hint) from None

    def partition_count(self, consumer: Consumer, topic: str) -> int:
        if count := consumer.partition_count(topic):
            return count
        known = sorted(name for name in consumer.topics() if not name.startswith("__"))
        question = did_you_mean(topic, known)
        create = f"{question} If not, create" if question else "Create"
        # A topic that this user may not describe looks just like a missing one.
        hint = f"{create} it, or check this user's permissions."
        raise StreamlearnError(f"Kafka at {self} has no topic {topic!r}. {hint}")


def check_topic_name(topic: str) -> None:
    if not re.fullmatch(r"[\w.-]{1,249}", topic, re.ASCII):
        raise ValueError(f"`topic`: {topic!r} may hold only letters, digits, '.', '_' and '-'")


class Errand(threading.Thread, Generic[T]):
    """A call on a thread that can be abandoned: some client calls never time out."""

    def __init__(self, call: Callable[[], T]) -> None:
        super().__init__(name="kafka-errand", daemon=True)
        self._call, self._began = call, time.monotonic()
        self._error: BaseException | None = None
        self.start()

    def run(self) -> None:
        try:
            self._result = self._call()
        except BaseException as error:
            self._error = error

    def result(self, stopping: threading.Event, seconds: float) -> T:
        deadline = self._began + seconds
        while self.is_alive():
            if stopping.is_set():
                deadline = min(deadline, time.monotonic() + _GRACE_SECONDS)
            if time.monotonic() > deadline:
                raise TimeoutError("no answer in time")
            self.join(0.1)
        if self._error:
            raise self._error
        return self._result


def close_quietly(*parts: object) -> None:
    """With the broker down, closing can block or raise, and there is nothing left to protect."""
    errands = [Errand(part.close) for part in parts if hasattr(part, "close")]
    for errand in errands:
        with contextlib.suppress(Exception):
            errand.result(threading.Event(), 2)
