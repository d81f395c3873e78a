"""A hand-written loop with no guarantee: `kafka_loop.py BROKERS INPUT OUTPUT COUNT`."""

import json
import sys
from typing import Any

from kafka import KafkaConsumer, KafkaProducer
from river import linear_model

if __name__ == "__main__":
    brokers, source, target, count = sys.argv[1:]
    consumer = KafkaConsumer(
        source, bootstrap_servers=brokers, group_id=target, auto_offset_reset="earliest"
    )
    producer = KafkaProducer(bootstrap_servers=brokers, linger_ms=20, batch_size=1 << 18)
    model: Any = linear_model.LogisticRegression()
    done = 0
    while done < int(count):
        for messages in consumer.poll(3000, max_records=2000).values():
            for message in messages:
                record = json.loads(message.value)
                y = record.pop("label") == "1"
                x = {f"{name}={value}": 1.0 for name, value in record.items()}
                score = model.predict_proba_one(x)[True]
                answer = {
                    "id": message.offset,
                    "prediction": score > 0.5,
                    "score": score,
                    "label": y,
                }
                producer.send(target, json.dumps(answer).encode(), message.key)
                model.learn_one(x, y)
            done += len(messages)
    producer.flush()
    consumer.close()
