"""Where a cluster is, how to log in, and what its failures mean."""

import contextlib
import importlib.util
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, Self

from streamlearn.connectors.kafka.client import Consumer
from streamlearn.connectors.kafka.security import Security
from streamlearn.contracts.errors import Disconnected, StreamlearnError
from streamlearn.text.wording import did_you_mean

TOPIC_NAME_RULE = "may hold only letters, digits, '.', '_' and '-', up to 249 of them"
ClientName = Literal["kafka-python", "confluent"]
_PERMISSIONS = "Check this user's permissions."
_TOO_LARGE = "Lower the sink's `max_bytes` to the topic's max.message.bytes."
LOGIN_ADVICE = "Check `username`, `password` and `mechanism`, or `oauth`, under `security`."
# What to try, by the protocol's error code. librdkafka's own codes are negative.
_LASTING = {
    10: _TOO_LARGE,
    17: "Check the topic's name.",
    18: _TOO_LARGE,
    23: "Another program uses this group. Give `group` a name of its own.",
    24: "Check `group`.",
    26: (
        "Set `session_timeout` within the broker's group.min.session.timeout.ms and "
        "group.max.session.timeout.ms."
    ),
    29: _PERMISSIONS,
    30: _PERMISSIONS,
    31: _PERMISSIONS,
    33: LOGIN_ADVICE,
    35: "The broker is too old.",
    37: "Create the topic yourself.",
    38: "Create the topic yourself.",
    40: "Create the topic yourself.",
    43: "The topic's message format is too old.",
    44: "The cluster's policy forbids it.",
    50: "The broker's transaction.max.timeout.ms is too low.",
    53: _PERMISSIONS,
    58: LOGIN_ADVICE,
    76: "The broker does not support this compression.",
    81: "The group is full: run fewer workers.",
    87: "A compacted topic needs a key on every message.",
    -165: "The broker is too old.",
    -186: "Check the source's options, such as `session_timeout`.",
}
# kafka-python's own errors have no code.
_CODE_OF_TYPE = {
    "KafkaConfigurationError": -186,
    "IncompatibleBrokerVersion": 35,
    "UnsupportedCodecError": 76,
}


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
            if not is_a_clients(error):
                raise
            message = f"Kafka at {self}: cannot {doing} ({str(error).rstrip('.')})."
            if remedy := remedy_for(error):
                raise StreamlearnError(f"{message} {remedy}") from None
            # The clients report a refused login as a timeout, or as a connection that was cut.
            if doing == "connect" and self.security and self.security.scheme.startswith("SASL"):
                message += f" A refused login is a likely cause. {LOGIN_ADVICE}"
            if doing == "connect":
                message += " Check that the broker is up, and `brokers` and `security`."
            raise Disconnected(message) from None

    def partition_count(self, consumer: Consumer, topic: str) -> int:
        if count := consumer.partition_count(topic):
            return count
        known = sorted(name for name in consumer.topics() if not name.startswith("__"))
        suggestion = did_you_mean(topic, known)
        create = f"{suggestion} If not, create" if suggestion else "Create"
        # A topic that this user may not describe looks just like a missing one.
        hint = f"{create} it, or check this user's permissions."
        raise StreamlearnError(f"Kafka at {self} has no topic {topic!r}. {hint}")


def is_topic_name(name: str) -> bool:
    return bool(re.fullmatch(r"[\w.-]{1,249}", name, re.ASCII)) and name not in (".", "..")


def check_topic_name(topic: str) -> None:
    if not is_topic_name(topic):
        raise ValueError(f"`topic`: {topic!r} {TOPIC_NAME_RULE}")


def is_a_clients(error: BaseException) -> bool:
    return isinstance(error, OSError) or type(error).__module__.partition(".")[0] in (
        "kafka",
        "cimpl",
    )


def remedy_for(error: BaseException) -> str | None:
    """What to try, if this error lasts."""
    if isinstance(error, OSError):
        return None
    if error.args and hasattr(error.args[0], "code"):
        return _LASTING.get(error.args[0].code())
    return _LASTING.get(_CODE_OF_TYPE.get(type(error).__name__) or getattr(error, "errno", 0))
