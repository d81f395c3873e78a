"""On a real broker: what the rest of the connector relies on from either client library."""

import pytest

from streamlearn.connectors.kafka.client import Outgoing
from streamlearn.connectors.kafka.connection import Connection
from streamlearn.connectors.kafka.libraries import client_for
from streamlearn.contracts.errors import Disconnected
from tests.connectors.kafka.stack import CLIENTS


@CLIENTS
def test_being_fenced_with_records_in_flight_is_a_disconnection(kafka, client):
    topic, connection = kafka.topic(), Connection.of(kafka.address, client, None)
    batch = Outgoing(topic, [b"{}"] * 50, [None] * 50, [0] * 50)
    old = client_for(connection).producer(topic, topic, 1000)
    old.transact([batch], {}, "")
    new = client_for(connection).producer(topic, topic, 1000)
    with pytest.raises(Disconnected), connection.explaining("commit a transaction"):
        old.transact([batch], {}, "")
    old.close()
    new.close()
    assert len(kafka.read(topic)) == 50
