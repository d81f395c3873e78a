"""Asks a broker directly whether it refuses a login.

kafka-python reports a refusal as a timeout, and often drops the broker's last reply before it
closes. librdkafka gives a refusal the same code as a connection that is cut in mid-handshake.
"""

import contextlib
import socket
from typing import cast

from kafka import errors
from kafka.cluster import get_ip_port_afi
from kafka.net.sasl import get_sasl_mechanism
from kafka.protocol.parser import KafkaProtocol
from kafka.protocol.sasl import SaslAuthenticateRequest, SaslHandshakeRequest

from streamlearn.connectors.kafka.client import REQUEST_SECONDS
from streamlearn.connectors.kafka.security import Security


def refusal_of(broker: str, security: Security) -> Exception | None:
    """None if the login works, or if the broker cannot be asked."""
    try:
        with contextlib.ExitStack() as stack:
            _log_in(broker, security, stack)
    except errors.BrokerResponseError as refusal:
        return cast(Exception, refusal)
    except (OSError, errors.KafkaError):
        pass
    return None


def _log_in(broker: str, security: Security, stack: contextlib.ExitStack) -> None:
    host, port, _ = get_ip_port_afi(broker)
    link = stack.enter_context(socket.create_connection((host, port), REQUEST_SECONDS))
    if security.scheme.endswith("SSL"):
        link = stack.enter_context(security.tls_context().wrap_socket(link, server_hostname=host))
    protocol = KafkaProtocol(client_id="streamlearn")

    def exchange(request: object) -> bytes:
        protocol.send_request(request)
        link.sendall(protocol.send_bytes())
        while data := link.recv(1 << 16):
            for _, response in protocol.receive_bytes(data):
                if response.error_code:
                    raise errors.for_code(response.error_code)(
                        getattr(response, "error_message", "")
                    )
                return bytes(getattr(response, "auth_bytes", b""))
        raise ConnectionError

    exchange(SaslHandshakeRequest(mechanism=security.mechanism, version=1))
    mechanism = get_sasl_mechanism(security.mechanism)(host=host, **security.for_kafka_python(None))
    while not mechanism.is_done():
        mechanism.receive(
            exchange(SaslAuthenticateRequest(auth_bytes=mechanism.auth_bytes(), version=0))
        )
