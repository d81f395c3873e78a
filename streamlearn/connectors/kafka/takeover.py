"""Makes this process the one owner of an input, with a journal and a transaction."""

import contextlib
import secrets
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from streamlearn.connectors.kafka.background import close_quietly
from streamlearn.connectors.kafka.client import (
    DEFAULT_BATCH_BYTES,
    REQUEST_SECONDS,
    Client,
    Consumer,
    TopicAdmin,
)
from streamlearn.connectors.kafka.connection import TOPIC_NAME_RULE, Connection, is_topic_name
from streamlearn.connectors.kafka.journal import Journal
from streamlearn.connectors.kafka.subscription import Subscription
from streamlearn.connectors.kafka.transaction import Transaction
from streamlearn.contracts.context import Context
from streamlearn.contracts.errors import ConfigError, Disconnected, StreamlearnError, Superseded
from streamlearn.contracts.sharing import partition_name

STUCK_SECONDS = 120.0
_LARGEST_RECORD = 1 << 26
# Time must not expire the journal, since a stopped run may wait any time to replay it.
_JOURNAL_CONFIG = {
    "cleanup.policy": "delete",
    "retention.ms": "-1",
    "retention.bytes": str(1 << 30),
    "max.message.bytes": str(2 * DEFAULT_BATCH_BYTES),
}
_STUCK = (
    "The broker answers, so an earlier transaction is probably still open. If it never ends, "
    "find it with `kafka-transactions.sh find-hanging`: Kafka 4.3 and 4.4 can lose a "
    "transaction's markers (KAFKA-20734)."
)


@dataclass(frozen=True)
class Claim:
    journal: Journal
    transaction: Transaction
    token: str
    journal_end: int
    """From just before the claim was written."""


def journal_topic(subscription: Subscription, context: Context) -> str:
    topic = context.journal or f"{subscription.group}.journal"
    if not is_topic_name(topic):
        fix = "Change state.journal" if context.journal else "Change `group`, or set state.journal"
        raise ConfigError(f"The journal topic's name, {topic!r}, {TOPIC_NAME_RULE}. {fix}.")
    return topic


@contextlib.contextmanager
def giving_up_on_an_open_transaction(context: Context) -> Iterator[None]:
    """Around the steps that wait for earlier transactions to end, once the broker has answered."""
    began = context.memory.pop("stuck since", time.monotonic())
    try:
        yield
    except Disconnected as error:
        if time.monotonic() - began > STUCK_SECONDS:
            raise StreamlearnError(f"{error} This has lasted too long. {_STUCK}") from None
        context.memory["stuck since"] = began
        raise Disconnected(f"{error} {_STUCK}") from None


def take_over(
    subscription: Subscription,
    context: Context,
    client: Client,
    consumer: Consumer,
    admin: TopicAdmin,
) -> Claim:
    """Fences any earlier owner of this input, which also settles its last transaction."""
    connection = subscription.connection
    group = subscription.group
    topic = journal_topic(subscription, context)
    count = create_journal(topic, subscription, context, consumer, admin)
    owner = context.memory.setdefault("owner", secrets.token_hex(6))
    journal = Journal((topic, (context.partition or 0) % count), consumer, owner)
    # Fencing back would start a duel. The pause lets a newcomer finish its claim.
    if (
        context.memory.get("has_claimed")
        and not context.stopping.wait(1)
        and journal.has_new_owner()
    ):
        raise Superseded(f"Another copy has taken over the group {group!r}, so this one stops.")
    identity = (
        group if context.partition is None else f"{group}.{partition_name(context.partition)}"
    )
    with connection.explaining(f"take the transactional id {identity}"):
        producer = client.producer(group, identity, _LARGEST_RECORD)
    transaction = Transaction(producer, connection, context.stopping, consumer, admin)
    with contextlib.ExitStack() as on_failure:
        on_failure.callback(close_quietly, transaction)
        claim = Claim(journal, transaction, secrets.token_hex(6), journal.bounds()[1])
        transaction.add(journal.claim(claim.token))
        transaction.commit({}, "")
        transaction.wait()
        on_failure.pop_all()
    context.memory["has_claimed"] = True
    return claim


def create_journal(
    topic: str, subscription: Subscription, context: Context, consumer: Consumer, admin: TopicAdmin
) -> int:
    """Returns how many of its partitions are used. A trainer's is the last of them."""
    connection = subscription.connection
    events = subscription.events.name
    if context.sharing:
        needed = context.sharing.partitions + 1
        problem = f"The journal {topic} needs {needed} partitions, like the repartition topic."
    else:
        needed = 1 if context.partition is None else connection.partition_count(consumer, events)
        problem = (
            f"{events} now has {needed} partitions, more than its journal {topic}. "
            "Adding partitions moves keys between models; to accept that, add as many there."
        )
    if create(topic, needed, _JOURNAL_CONFIG, connection, consumer, admin) < needed:
        raise StreamlearnError(problem)
    return needed


def create(
    topic: str,
    partitions: int,
    config: Mapping[str, str],
    connection: Connection,
    consumer: Consumer,
    admin: TopicAdmin,
) -> int:
    """Unless it is there. Returns how many partitions it has."""
    if not consumer.partition_count(topic):
        with connection.explaining(f"create the topic {topic}, with {partitions} partitions"):
            admin.create_topic(topic, partitions, config)
        deadline = time.monotonic() + REQUEST_SECONDS
        while not consumer.partition_count(topic) and time.monotonic() < deadline:
            time.sleep(0.05)
    return connection.partition_count(consumer, topic)
