"""The settings of a running deployment: where its state is, and how it is reached."""

import ipaddress
import re
from pathlib import Path
from typing import Annotated, NamedTuple, Self

from pydantic import BeforeValidator, PlainValidator, SecretStr, model_validator

from streamlearn.config.values import Name, Names, Seconds, Section, about, as_text
from streamlearn.text.extras import require_extra


class BucketAddress(NamedTuple):
    bucket: str
    prefix: str

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.prefix}".rstrip("/")


StatePlace = Path | BucketAddress


def state_place(value: object) -> StatePlace:
    """Raises ValueError."""
    if not isinstance(value, str | Path):
        raise ValueError("should be a folder, or s3://bucket/prefix")
    if not (match := re.fullmatch(r"(?i)([a-z][a-z0-9+.-]+)://([^/]*)(.*)", str(value).strip())):
        return Path(value)
    if match[1].lower() not in ("s3", "s3a") or not match[2]:
        raise ValueError("should be a folder, or s3://bucket/prefix")
    require_extra("s3", "obstore")
    return BucketAddress(match[2], "/".join(filter(None, match[3].split("/"))))


class StateSettings(Section):
    path: Annotated[StatePlace, PlainValidator(state_place, json_schema_input_type=str)] = about(
        "The folder for checkpoints, or `s3://bucket/prefix`. `state: PATH` is short for this."
    )
    every: Seconds = about("The time between checkpoints.", "30s")
    keep: Seconds | None = about(
        "Keep checkpoints from this far back, ever fewer with age, to roll back to. By default as "
        "far as when it was last set, or else `7d`.",
        None,
    )
    endpoint: Name | None = about(
        "For `s3://`: the server's URL. By default `AWS_ENDPOINT_URL`, or else Amazon's.", None
    )
    journal: Name | None = about("Kafka's journal topic. By default `<group>.journal`.", None)

    @model_validator(mode="before")
    @classmethod
    def _short_form(cls, value: object) -> object:
        return {"path": value} if isinstance(value, str | Path) else value


class Http(Section):
    port: int = about("The port. 0 takes a free one.", 8080, ge=0, le=65535)
    host: Name = about("The address to listen on.", "127.0.0.1")
    token: Annotated[SecretStr | None, BeforeValidator(as_text)] = about(
        "Required of every request but the health checks.", None
    )
    allow_unauthenticated: bool = about("Serve beyond loopback without a token.", False)
    allowed_hosts: Names = about("Without a token: host names, other than localhost, to serve.", [])
    max_body: int = about("The largest request, in bytes.", 1 << 20, ge=1)
    ingest: bool = about(
        "With a Kafka source: add `POST /events` and `POST /labels`, which write to its topics.",
        False,
    )
    remember: int = about(
        "A posted id gets its first answer again until this many more records are read.",
        100_000,
        ge=0,
    )
    max_waiting: int = about("Posted records that may await answers. More get a 429.", 10_000, ge=1)
    timeout: Seconds = about("How long a posted record waits for its answer, before a 503.", "10s")
    keep_alive: Seconds = about(
        "How long an idle connection stays open. Keep it over your load balancer's time.", "75s"
    )

    @model_validator(mode="after")
    def _is_guarded(self) -> Self:
        try:
            is_loopback = ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            is_loopback = self.host == "localhost"
        if not (is_loopback or self.token or self.allow_unauthenticated):
            raise ValueError(
                f"other machines can reach host {self.host!r}: set `token`, "
                "or `allow_unauthenticated: true`"
            )
        return self
