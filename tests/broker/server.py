"""Real Apache Kafka nodes on loopback, for the tests and the benchmarks."""

import contextlib
import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import confluent_kafka as kafka
import filelock
from confluent_kafka import admin

from tests.broker import security

HERE = Path(__file__).parent
_PROTOCOLS = ("PLAINTEXT", "SASL_SSL", "SSL")


def free_port() -> int:
    """Below the range of outgoing ports, so that no client takes it during a restart."""
    while True:
        with contextlib.suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", port := 10_000 + secrets.randbelow(20_000)))
            return port


def why_unavailable() -> str | None:
    if "STREAMLEARN_KAFKA" in os.environ or all(map(shutil.which, ("java", "mvn", "openssl"))):
        return None
    return "needs Java 17+, Maven and OpenSSL to start Kafka, or STREAMLEARN_KAFKA=host:port"


class Cluster:
    def __init__(self, address: str) -> None:
        self.address = address
        self._settings: dict[str, Any] = {"bootstrap.servers": address, "log_level": 0}
        self.admin = admin.AdminClient(self._settings)

    def topic(self, partitions: int = 1, name: str = "", **config: str) -> str:
        name = name or f"t-{secrets.token_hex(4)}"
        wanted = admin.NewTopic(name, partitions, config=config)  # type: ignore[attr-defined]
        self.admin.create_topics([wanted])[name].result(30)
        with contextlib.closing(self.consumer()) as consumer:
            for partition in range(partitions):
                for _ in range(100):
                    with contextlib.suppress(kafka.KafkaException):
                        consumer.get_watermark_offsets(kafka.TopicPartition(name, partition), 5)
                        break
                    time.sleep(0.05)
        return name

    def producer(self, **options: Any) -> Any:
        dotted = {key.replace("_", "."): value for key, value in options.items()}
        return kafka.Producer(self._settings | {"queue.buffering.max.messages": 0} | dotted)

    def consumer(self, isolation: str = "read_committed") -> Any:
        options = {"group.id": "reader", "enable.auto.commit": False, "enable.partition.eof": True}
        quick = {"isolation.level": isolation, "fetch.wait.max.ms": 20}
        return kafka.Consumer(self._settings | options | quick)

    def send(self, topic: str, records: Sequence[Any], partitions: int = 1, **options: Any) -> None:
        """A record's `id` is its key, and picks its partition."""
        producer = self.producer(**options)
        for record in records:
            key = str(record["id"]) if "id" in record else None
            producer.produce(topic, json.dumps(record), key, int(key or 0) % partitions)
        assert producer.flush(60) == 0

    def read(self, topic: str, isolation: str = "read_committed") -> list[Any]:
        """Every committed message, by partition and offset."""
        with contextlib.closing(self.consumer(isolation)) as consumer:
            unread = set(consumer.list_topics(topic, 30).topics[topic].partitions)
            consumer.assign(
                [kafka.TopicPartition(topic, p, kafka.OFFSET_BEGINNING) for p in unread]
            )
            messages, deadline = [], time.monotonic() + 60
            while unread:
                assert time.monotonic() < deadline, f"{topic} cannot be read to its end"
                for message in consumer.consume(10_000, 0.05):
                    if not message.error():
                        messages.append(message)
                    elif message.error().code() == kafka.KafkaError._PARTITION_EOF:
                        unread.discard(message.partition())
        return sorted(messages, key=lambda message: (message.partition(), message.offset()))

    def values(self, topic: str) -> list[Any]:
        return [json.loads(message.value()) for message in self.read(topic)]


class Broker(Cluster):
    """Has a plain listener, one that takes SASL over TLS, and one that takes mutual TLS."""

    def __init__(
        self,
        folder: Path,
        java_options: Sequence[str],
        controllers: Sequence[int] = (),
        node: int = 0,
        plain_port: int | None = None,
    ) -> None:
        """`controllers` has a port for each node of the cluster, this one's at `node`."""
        self._controllers = [f"127.0.0.1:{port}" for port in controllers or [free_port()]]
        self.node = node
        self.folder = folder
        self._addresses = {name: f"127.0.0.1:{free_port()}" for name in _PROTOCOLS}
        if plain_port:
            self._addresses["PLAINTEXT"] = f"127.0.0.1:{plain_port}"
        self._java = ["java", "-Xmx768m", "-XX:+UseSerialGC", *java_options, "-cp", f"{_jars()}/*"]
        self._prepare()
        super().__init__(self.address_of("PLAINTEXT"))

    def address_of(self, protocol: str) -> str:
        return self._addresses[protocol]

    def _prepare(self) -> None:
        controller = self._controllers[self.node]
        voters = ",".join(f"{node}@{address}" for node, address in enumerate(self._controllers))
        copies = len(self._controllers)
        listeners = ",".join(f"{name}://{address}" for name, address in self._addresses.items())
        protocols = ",".join(f"{name}:{name}" for name in _PROTOCOLS)
        settings = {
            "process.roles": "broker,controller",
            "node.id": self.node,
            "controller.quorum.voters": voters,
            "listeners": f"{listeners},CONTROLLER://{controller}",
            "advertised.listeners": listeners,
            "controller.listener.names": "CONTROLLER",
            "listener.security.protocol.map": f"{protocols},CONTROLLER:PLAINTEXT",
            **security.broker_settings(self.folder),
            "log.dirs": self.folder / "data",
            "default.replication.factor": copies,
            "min.insync.replicas": min(2, copies),
            "offsets.topic.replication.factor": copies,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": copies,
            "transaction.state.log.min.isr": min(2, copies),
            "transaction.state.log.num.partitions": 1,
            "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            "broker.session.timeout.ms": 4000,
            "broker.heartbeat.interval.ms": 500,
            "auto.create.topics.enable": "false",
        }
        lines = "".join(f"{key}={value}\n" for key, value in settings.items())
        (self.folder / "server.properties").write_text(lines)
        storage = ["format", "--cluster-id=4L6g3nShT-eMCtK--X86sw", "--config", "server.properties"]
        command = [*self._java, "kafka.tools.StorageTool", *storage, *security.SCRAM_ARGUMENTS]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True)

    def start(self) -> None:
        self.launch()
        self.wait_until_ready()

    def launch(self) -> None:
        with (self.folder / "broker.log").open("ab") as output:
            command = [*self._java, "kafka.Kafka", "server.properties"]
            self._process = subprocess.Popen(command, cwd=self.folder, stdout=output, stderr=output)

    def wait_until_ready(self) -> None:
        log, deadline = self.folder / "broker.log", time.monotonic() + 120
        while True:
            assert self._process.poll() is None and time.monotonic() < deadline, log.read_text()
            self.admin = admin.AdminClient(self._settings)
            with contextlib.suppress(kafka.KafkaException):
                if self.admin.list_topics(timeout=1).brokers:
                    break
        # The coordinators create their topics on first use, which takes a while.
        self.producer(transactional_id="first").init_transactions(60)
        with contextlib.closing(self.consumer()) as consumer:
            while time.monotonic() < deadline:
                with contextlib.suppress(kafka.KafkaException):
                    consumer.committed([kafka.TopicPartition("none", 0)], 60)
                    break
                time.sleep(0.1)

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        """Connections stay open, but nothing answers."""
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)
            # The controller fences a broker that was silent, until its next heartbeats.
            time.sleep(2)
            self.wait_until_ready()

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()


def _jars() -> Path:
    libs = HERE / "libs"
    libs.mkdir(exist_ok=True)
    with filelock.FileLock(libs / ".lock"):
        if not (libs / ".complete").exists():
            goal = [
                "dependency:copy-dependencies",
                "-DincludeScope=runtime",
                f"-DoutputDirectory={libs}",
            ]
            subprocess.run(["mvn", "-q", "-B", "-f", str(HERE / "pom.xml"), *goal], check=True)
            (libs / ".complete").touch()
    return libs


@contextlib.contextmanager
def cluster_in(folder: Path, *java_options: str) -> Iterator[Cluster]:
    if address := os.environ.get("STREAMLEARN_KAFKA"):
        yield Cluster(address)
        return
    broker = Broker(folder, java_options)
    try:
        broker.start()
        yield broker
    finally:
        broker.kill()


@contextlib.contextmanager
def three_brokers_in(folder: Path, *java_options: str) -> Iterator[list[Broker]]:
    ports = [free_port() for _ in range(3)]
    with contextlib.ExitStack() as stack:
        brokers = []
        for node in range(3):
            (folder / str(node)).mkdir()
            brokers.append(Broker(folder / str(node), java_options, ports, node))
            brokers[-1].launch()
            stack.callback(brokers[-1].kill)
        for broker in brokers:
            broker.wait_until_ready()
        yield brokers
