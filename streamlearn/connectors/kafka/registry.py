"""A schema registry: where it is, and what it has said."""

from __future__ import annotations

import logging
import re
import ssl
import threading
from collections.abc import Callable, Collection
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, SecretStr, field_validator

from streamlearn.aliases import Json, JsonObject
from streamlearn.contracts.errors import ConfigError, Disconnected, StreamlearnError
from streamlearn.contracts.schemas import Schema
from streamlearn.text.extras import require_extra

log = logging.getLogger("streamlearn")
Answer = TypeVar("Answer")
_RETRY_SECONDS = 1.0
_REQUEST_SECONDS = 5
_NO_SUCH_SCHEMA = 40403
_SERIALIZED = "serialized"


def checked_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("should start with http:// or https://")
    if "@" in parts.netloc:
        raise ValueError("should hold no password, since it is logged. There are keys for that")
    return url


class Registry(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    url: str = Field(description="Where the schema registry is.")
    username: str | None = Field(None, description="The user, or the API key.")
    password: SecretStr | None = Field(None, description="Best given as an environment variable.")
    ca_file: Path | None = Field(None, description="Trusted certificates, if not the system's.")

    @field_validator("url")
    @classmethod
    def _can_be_reached(cls, url: str) -> str:
        require_extra("registry", "confluent_kafka", "authlib", "cachetools")
        return checked_url(url).rstrip("/")


def check_has_registry(format: str | None, registry: Registry | None) -> None:
    if format and format.lower() in ("avro", "protobuf") and registry is None:
        raise ValueError(f"{format.lower()} messages need `registry: {{url: ...}}`")


class SchemaStore:
    """Waits for a registry that is down, so that an outage never decides a record's fate.

    An id that is unknown may be known later. So those are noted for each batch, and a replay is
    told of them.
    """

    def __init__(self, registry: Registry, topic: str, stopping: threading.Event) -> None:
        from confluent_kafka import schema_registry

        self._library = schema_registry
        self._url = registry.url
        self._subject = f"{topic}-value"
        self._stopping = stopping
        self._client = _client_for(registry)
        # A client remembers a schema by its id, in whichever form it came.
        self._serializing_client = _client_for(registry)
        self._known: dict[int, Schema] = {}
        self._registered: dict[str, int] = {}
        self._is_replay = False
        self.unknown: set[int] = set()
        self.problem: str | None = None

    def begin_batch(self, journalled: Collection[int] | None) -> None:
        """`journalled` lists the ids that were unknown, if the batch is being replayed."""
        self._is_replay = journalled is not None
        self.unknown = set(journalled or ())

    def get(self, id: int) -> Schema:
        if id not in self.unknown and id not in self._known:
            schema = self._patiently(lambda: self._fetch(id)) if id < 1 << 31 else None
            if schema:
                self._known[id] = schema
            elif self._is_replay:
                raise StreamlearnError(
                    f"The registry at {self._url} no longer has the schema {id}, which is needed "
                    "to replay what was committed. Restore it there."
                )
            elif bool(self._known) or self._patiently(self._shows_any_schema):
                self.unknown.add(id)
            else:
                raise StreamlearnError(
                    f"The registry at {self._url} shows neither the schema {id} nor any of the "
                    f"subject {self._subject}. Check registry.url, the schemas' context, and that "
                    "this user may read their subjects."
                )
        if id in self.unknown:
            raise ValueError(
                f"the registry has no schema with the id {id} in this context, or for this user"
            )
        return self._known[id]

    def _fetch(self, id: int) -> Schema | None:
        """The subject lets a registry look beyond its default context."""
        try:
            registered = self._client.get_schema(id, self._subject)
        except self._library.SchemaRegistryError as error:
            if error.error_code == _NO_SUCH_SCHEMA:
                return None
            raise
        if registered.schema_type != "PROTOBUF":
            return self._with_references(registered, self._client, None)
        try:
            registered = self._serializing_client.get_schema(id, self._subject, _SERIALIZED)
            return self._with_references(registered, self._serializing_client, _SERIALIZED)
        except self._library.SchemaRegistryError as error:
            if error.http_status_code in (400, 422, 500):
                raise self._cannot_serialize(error) from None
            raise

    def _with_references(self, registered: Json, client: Json, format: str | None) -> Schema:
        if format and not re.fullmatch(r"[\w+/=\s]+", registered.schema_str, re.ASCII):
            raise self._cannot_serialize("its answer is not base64")
        references = {
            reference.name: self._with_references(
                client.get_version(reference.subject, reference.version, True, format).schema,
                client,
                format,
            )
            for reference in registered.references or ()
        }
        return Schema(registered.schema_type or "AVRO", registered.schema_str, references)

    def _cannot_serialize(self, cause: object) -> StreamlearnError:
        return StreamlearnError(
            f"The registry at {self._url} does not give a Protobuf schema in the serialized form "
            f"that Confluent's does ({cause}), so its messages cannot be read."
        )

    def _shows_any_schema(self) -> bool:
        """One message's id may be corrupt. If no id resolves, the fault is not the messages'."""
        try:
            latest = self._client.get_latest_version(self._subject)
        except self._library.SchemaRegistryError as error:
            if error.http_status_code == 404:
                return False
            raise
        return self._fetch(latest.schema_id) is not None

    def register(self, schema: Schema) -> int:
        if schema.text not in self._registered:
            library_schema = self._library.Schema(schema.text, schema.type)
            self._registered[schema.text] = self._patiently(
                lambda: self._client.register_schema(self._subject, library_schema)
            )
        return self._registered[schema.text]

    def _patiently(self, ask: Callable[[], Answer]) -> Answer:
        while True:
            try:
                answer = ask()
            except StreamlearnError:
                raise
            # The client lets through whatever its HTTP library raises.
            except Exception as error:
                self._stop_if_it_lasts(error)
                self.problem = f"waiting: the schema registry at {self._url} does not answer"
                log.warning(
                    "The schema registry at %s does not answer (%s). Waiting.", self._url, error
                )
            else:
                self.problem = None
                return answer
            if self._stopping.wait(_RETRY_SECONDS):
                raise Disconnected(f"The schema registry at {self._url} does not answer.")

    def _stop_if_it_lasts(self, error: Exception) -> None:
        status = getattr(error, "http_status_code", 500)
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            remedy = "Check registry.ca_file."
        elif status in (401, 403):
            remedy = "Check registry.username and registry.password."
        elif status in (409, 422):
            remedy = f"Use a new topic, or relax the compatibility of the subject {self._subject}."
        elif 400 <= status < 500 and status not in (408, 429):
            remedy = "Check registry.url."
        else:
            return
        raise StreamlearnError(
            f"The schema registry at {self._url} refuses: {error}. {remedy}"
        ) from None


def _options(registry: Registry) -> JsonObject:
    options: JsonObject = {"url": registry.url, "timeout": _REQUEST_SECONDS, "max.retries": 0}
    if registry.username:
        secret = registry.password.get_secret_value() if registry.password else ""
        options["basic.auth.user.info"] = f"{registry.username}:{secret}"
    if registry.ca_file:
        context_trusting(registry.ca_file, "registry.ca_file")
    # The client would trust certifi's bundle, and not the system's.
    system = ssl.get_default_verify_paths()
    if trusted := registry.ca_file or system.cafile or system.capath:
        options["ssl.ca.location"] = str(trusted)
    return options


def _client_for(registry: Registry) -> Json:
    from confluent_kafka import schema_registry

    client: Json = schema_registry.SchemaRegistryClient(_options(registry))
    if registry.ca_file:
        _allow_a_plain_ca(client._rest_client.verify)
    return client


def context_trusting(ca_file: Path | None, setting: str) -> ssl.SSLContext:
    """With no file, it trusts the system's certificates. `setting` names the file in an error."""
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except OSError:
        raise ConfigError(f"{setting}: {ca_file} is not a PEM file.") from None
    if ca_file:
        _allow_a_plain_ca(context)
    return context


def _allow_a_plain_ca(context: ssl.SSLContext) -> None:
    """From Python 3.13, one from a plain `openssl req -x509` lacks a required extension."""
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
