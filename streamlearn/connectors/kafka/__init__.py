"""Kafka topics, on either client library."""
