"""The same river model in Quix Streams, exactly once: `quix_app.py BROKERS INPUT OUTPUT COUNT`."""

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


if __name__ == "__main__":
    brokers, source, target, count = sys.argv[1:]
    app = Application(
        brokers,
        consumer_group=target,
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        loglevel="WARNING",
    )
    app.dataframe(app.topic(source)).apply(predict_then_learn).to_topic(app.topic(target))
    app.run(count=int(count), collect=False)
