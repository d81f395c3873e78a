"""Against stand-ins: a registry and a token provider under a private CA, and odd schemas."""

import base64
import contextlib
import ssl
import subprocess
import threading

import httpx
import pytest
from google.protobuf import descriptor_pb2

from streamlearn import StreamlearnError
from streamlearn.connectors.kafka.oauth import OAuth, Tokens
from streamlearn.connectors.kafka.registry import Registry, SchemaStore
from streamlearn.formats.protobuf.reading import MessageReader
from tests.broker.services import SchemaRegistry, TokenProvider


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    """A CA from a plain `openssl req -x509`, and a server's certificate that it has signed."""
    folder = tmp_path_factory.mktemp("certificates")
    (folder / "names").write_text("subjectAltName=IP:127.0.0.1\nauthorityKeyIdentifier=keyid\n")
    for command in (
        "req -x509 -newkey rsa:2048 -nodes -subj /CN=ca -keyout ca.key -out ca.pem",
        "req -newkey rsa:2048 -nodes -subj /CN=server -keyout server.key -out server.csr",
        "x509 -req -in server.csr -CA ca.pem -CAkey ca.key -set_serial 1 -extfile names"
        " -out server.pem",
    ):
        subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture
def tls(certificates):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificates / "server.pem", certificates / "server.key")
    return context


@pytest.fixture
def provider(tls):
    with contextlib.closing(TokenProvider(tls=tls)) as started:
        yield started


@pytest.fixture
def registry(tls):
    with contextlib.closing(SchemaRegistry(tls=tls)) as started:
        started.schemas.append({"schema": '"string"'})
        yield started


def token_from(provider, **options):
    login = {"client_id": "scorer", "client_secret": "secret", "scope": "user"}
    return Tokens(OAuth(token_url=provider.url, **login, **options)).token()


def schema_from(registry, id=1, **options):
    return SchemaStore(Registry(url=registry.url, **options), "events", threading.Event()).get(id)


def check_strictly(monkeypatch, is_strict):
    """Python does from 3.13 on."""
    create = ssl.create_default_context

    def created(*arguments, **options):
        context = create(*arguments, **options)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        context.verify_flags |= ssl.VERIFY_X509_STRICT if is_strict else 0
        return context

    monkeypatch.setattr(ssl, "create_default_context", created)


def test_a_token_provider_under_a_private_ca(provider, certificates):
    with pytest.raises(StreamlearnError, match=rf"{provider.url} is not trusted.*oauth\.ca_file"):
        token_from(provider)
    assert token_from(provider, ca_file=certificates / "ca.pem").count(".") == 2


def test_a_token_provider_that_is_down_is_an_outage(provider, certificates):
    provider.close()
    with pytest.raises(ConnectionError, match=f"{provider.url} does not answer"):
        token_from(provider, ca_file=certificates / "ca.pem")


def test_a_registry_is_checked_against_the_systems_certificates(
    registry, certificates, monkeypatch
):
    check_strictly(monkeypatch, False)
    for name in ("SSL_CERT_FILE", "SSL_CERT_DIR"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(StreamlearnError, match=r"Check registry\.ca_file"):
        schema_from(registry)
    system = ssl.get_default_verify_paths()._replace(cafile=str(certificates / "ca.pem"))
    monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: system)
    assert schema_from(registry).text == '"string"'


def test_a_plain_ca_is_trusted_where_python_is_strict(
    provider, registry, certificates, monkeypatch
):
    check_strictly(monkeypatch, True)
    ca_file = certificates / "ca.pem"
    with pytest.raises(httpx.ConnectError, match="key usage"):
        httpx.get(registry.url, verify=ssl.create_default_context(cafile=ca_file))
    assert token_from(provider, ca_file=ca_file).count(".") == 2
    assert schema_from(registry, ca_file=ca_file).text == '"string"'


def test_an_optional_field_as_karapace_gives_it_stops_the_run(registry, certificates):
    file = descriptor_pb2.FileDescriptorProto(syntax="proto3")
    field = file.message_type.add(name="Event").field.add(name="size", number=1)
    field.type, field.label, field.proto3_optional = field.TYPE_DOUBLE, field.LABEL_OPTIONAL, True
    text = base64.b64encode(file.SerializeToString()).decode()
    registry.schemas.append({"schemaType": "PROTOBUF", "schema": text})
    with pytest.raises(StreamlearnError, match=r"Karapace.*`optional`"):
        MessageReader(schema_from(registry, 2, ca_file=certificates / "ca.pem"))
