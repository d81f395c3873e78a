"""Picks the client library. Neither is imported until it is needed."""

from streamlearn.connectors.kafka.client import Client
from streamlearn.connectors.kafka.connection import Connection
from streamlearn.connectors.kafka.oauth import tokens_for


def client_for(connection: Connection) -> Client:
    # For confluent this is only a check: it would report a bad file as a failure to connect.
    tls = connection.security.tls_context() if connection.security else None
    if connection.security and connection.security.oauth:
        # Either library would report a refusal as a failure to connect, too.
        tokens_for(connection.security.oauth).token()
    if connection.library == "confluent":
        from streamlearn.connectors.kafka.confluent import ConfluentClient

        return ConfluentClient(connection)
    from streamlearn.connectors.kafka.kafka_python import KafkaPythonClient

    return KafkaPythonClient(connection, tls)
