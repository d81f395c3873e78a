"""On a real broker: each way to log in, and the permissions that the manual lists."""

import contextlib
import re

import pytest
from confluent_kafka import admin

from tests.broker.security import LIMITED_USER, MECHANISMS, PASSWORD, TRUSTED_USER
from tests.broker.services import TokenProvider
from tests.connectors.kafka.stack import CLIENTS, Stack
from tests.support import cli, events, wait_for

pytestmark = CLIENTS


def secure(stack, protocol, **security):
    """Returns the `security` section that the source and the sinks now share."""
    security["ca_file"] = str(stack.kafka.folder / "broker.pem")
    stack.settings["source"]["stop"] = "end"
    for section in (stack.settings["source"], *stack.settings["sinks"].values()):
        section |= {"brokers": stack.kafka.address_of(protocol), "security": security}
    return security


def assert_runs_and_keeps_the_secret(stack):
    stack.send(events(200))
    done = cli("run", stack.config)
    assert done.returncode == 0, done.stderr
    stack.assert_exactly_once(200)
    saved = b"".join(path.read_bytes() for path in (stack.folder / "state").iterdir())
    assert PASSWORD not in done.stdout + done.stderr + saved.decode("latin-1")


def refusal(stack, exit_code=1):
    done = cli("run", stack.config)
    assert done.returncode == exit_code
    assert "not-the-password" not in done.stderr and "Traceback" not in done.stderr
    return done.stderr


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_sasl_over_tls(own_broker, tmp_path, client, mechanism):
    stack = Stack(own_broker, tmp_path, client)
    login = {"mechanism": mechanism, "username": TRUSTED_USER, "password": PASSWORD}
    secure(stack, "SASL_SSL", **login)
    assert_runs_and_keeps_the_secret(stack)


def test_a_wrong_password(own_broker, tmp_path, client):
    stack = Stack(own_broker, tmp_path, client)
    secure(stack, "SASL_SSL", username=TRUSTED_USER, password="not-the-password")
    assert "Check `username`, `password`" in refusal(stack)


def test_a_certificate_and_its_key_in_one_file(own_broker, tmp_path, client):
    stack, folder = Stack(own_broker, tmp_path, client), own_broker.folder
    both = tmp_path / "both.pem"
    both.write_text((folder / "client.pem").read_text() + (folder / "client.key").read_text())
    secure(stack, "SSL", key_password=PASSWORD, cert_file=str(both))
    assert_runs_and_keeps_the_secret(stack)


def test_mutual_tls(own_broker, tmp_path, client):
    stack, folder = Stack(own_broker, tmp_path, client), own_broker.folder
    files = {"cert_file": str(folder / "client.pem"), "key_file": str(folder / "client.key")}
    security = secure(stack, "SSL", key_password=PASSWORD, **files)
    assert_runs_and_keeps_the_secret(stack)
    security["key_password"] = "not-the-password"
    assert "Check `key_password`" in refusal(stack, exit_code=2)
    del security["cert_file"], security["key_file"], security["key_password"]
    assert "cannot connect" in refusal(stack)
    security["ca_file"] = str(folder / "server.properties")
    assert "server.properties is not a PEM file" in refusal(stack, exit_code=2)


def allow(kafka, resource, name, *operations, pattern="LITERAL"):
    subject = resource, name, pattern, f"User:{LIMITED_USER}", "*"
    rules = [admin.AclBinding(*subject, operation, "ALLOW") for operation in operations]
    for created in kafka.admin.create_acls(rules).values():
        created.result(30)
    last = admin.AclBindingFilter(*subject, operations[-1], "ALLOW")
    wait_for(lambda: kafka.admin.describe_acls(last).result(30))


@pytest.mark.parametrize("is_shared", [False, True], ids=["one-model", "per-partition"])
def test_the_listed_permissions_are_enough(own_broker, tmp_path, client, is_shared):
    scale = {"scale": "per_partition"} if is_shared else {}
    stack = Stack(own_broker, tmp_path, client, **scale)
    secure(stack, "SASL_SSL", username=LIMITED_USER, password=PASSWORD)
    stack.send(events(200))
    assert "check this user's permissions" in refusal(stack)
    allow(own_broker, "TOPIC", stack.input, "READ", "DESCRIBE")
    for topic in (stack.output, stack.rejected):
        allow(own_broker, "TOPIC", topic, "WRITE", "DESCRIBE")
    allow(own_broker, "TOPIC", f"{stack.group}.journal", "READ", "WRITE", "DESCRIBE", "CREATE")
    allow(own_broker, "GROUP", stack.group, "READ", "DESCRIBE")
    if is_shared:
        assert "cannot stay in the group" in refusal(stack)
        allow(own_broker, "GROUP", f"{stack.group}.workers", "READ", "DESCRIBE")
    assert f"cannot take the transactional id {stack.group}" in refusal(stack)
    name, pattern = (f"{stack.group}.", "PREFIXED") if is_shared else (stack.group, "LITERAL")
    allow(own_broker, "TRANSACTIONAL_ID", name, "WRITE", "DESCRIBE", pattern=pattern)
    done = cli("run", stack.config)
    assert done.returncode == 0, done.stderr
    stack.assert_exactly_once(200, range(3) if is_shared else (None,))


def test_the_permissions_that_validate_prints_are_enough_for_shared_workers(
    own_broker, tmp_path, client
):
    stack, rows = Stack.shared(own_broker, tmp_path, 1, client=client), Stack.payments(900)
    secure(stack, "SASL_SSL", username=LIMITED_USER, password=PASSWORD)
    stack.send(rows)
    allow(own_broker, "TOPIC", stack.input, "READ", "DESCRIBE")
    for topic in (stack.output, stack.rejected):
        allow(own_broker, "TOPIC", topic, "WRITE", "DESCRIBE")
    kinds = {"topic": "TOPIC", "groups": "GROUP", "transactional": "TRANSACTIONAL_ID"}
    printed = cli("validate", stack.config).stdout
    for kind, names, operations in re.findall(r"  the (\w+) (.*): (.*)", printed):
        for name in re.findall(rf"{stack.group}[.\w]*", names):
            pattern = "PREFIXED" if name.endswith(".") else "LITERAL"
            allow(own_broker, kinds[kind], name, *operations.upper().split(", "), pattern=pattern)
    stack.assert_shared_once(rows, stack.run_to_end(fresh=True))


def test_oauth(own_broker, tmp_path, client):
    stack = Stack(own_broker, tmp_path, client)
    with contextlib.closing(TokenProvider(f"scorer:{PASSWORD}%2B%25")) as provider:
        oauth = {
            "token_url": f"{provider.url}/token/",
            "client_id": "scorer",
            "scope": TRUSTED_USER,
        }
        secure(stack, "SASL_SSL", mechanism="OAUTHBEARER", oauth=oauth)
        oauth["client_secret"] = "not-the-password"
        assert "Check security.oauth" in refusal(stack)
        oauth |= {"client_secret": f"{PASSWORD}+%", "extensions": {"logicalCluster": "lkc-1"}}
        assert_runs_and_keeps_the_secret(stack)
        assert set(provider.asked) == {"/token/"}
