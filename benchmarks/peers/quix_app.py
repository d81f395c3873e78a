"""The same river model in Quix Streams, exactly once: `quix_app.py BROKERS INPUT OUTPUT COUNT`.

With a schema registry's address after those, both topics are Avro.
"""

import sys
from typing import Any

from quixstreams import Application
from river import linear_model

model: Any = linear_model.LogisticRegression()


def predict_then_learn(record: dict[str, str]) -> dict[str, Any]:
    y = record.pop("label") == "1"
    x = {f"{name}={value}": 1.0 for name, value in record.items()}
    score = model.predict_proba_one(x)[True]
    model.learn_one(x, y)
    return {"prediction": score > 0.5, "score": score, "label": y}


def avro_options(url: str) -> tuple[dict[str, Any], dict[str, Any]]:
    from quixstreams.models import SchemaRegistryClientConfig
    from quixstreams.models.serializers.avro import AvroDeserializer, AvroSerializer

    registry = {"schema_registry_client_config": SchemaRegistryClientConfig(url=url)}
    types = {"prediction": "boolean", "score": "double", "label": "boolean"}
    fields = [{"name": name, "type": kind} for name, kind in types.items()]
    writer = AvroSerializer({"type": "record", "name": "Output", "fields": fields}, **registry)
    return {"value_deserializer": AvroDeserializer(**registry)}, {"value_serializer": writer}


if __name__ == "__main__":
    brokers, source, target, count, *registry = sys.argv[1:]
    reading, writing = avro_options(*registry) if registry else ({}, {})
    app = Application(
        brokers,
        consumer_group=target,
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        loglevel="WARNING",
    )
    app.dataframe(app.topic(source, **reading)).apply(predict_then_learn).to_topic(
        app.topic(target, **writing)
    )
    app.run(count=int(count), collect=False)
