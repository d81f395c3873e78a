"""The reference job by hand on river, with no reasons and no state. Run it in the job's folder."""

import csv
import json
from collections import defaultdict, deque
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from river import linear_model, preprocessing, stats, tree, utils

DAYS = (1, 7, 30)
WAIT = timedelta(days=7)


class Waiting(NamedTuple):
    deadline: datetime
    id: str
    terminal: str
    features: dict[str, float]


class History:
    """For each key, the count and the mean of its recent values."""

    def __init__(self, name: str) -> None:
        self._names = [(f"{name}_count_{days}", f"{name}_mean_{days}") for days in DAYS]
        self._means: dict[str, list[Any]] = defaultdict(
            lambda: [utils.TimeRolling(stats.Mean, period=timedelta(days)) for days in DAYS]
        )

    def add(self, key: str, value: float, time: datetime) -> None:
        for mean in self._means[key]:
            mean.update(value, t=time)

    def write_into(self, features: dict[str, float], key: str) -> None:
        for (count_name, mean_name), mean in zip(self._names, self._means[key], strict=True):
            features[count_name] = mean.n
            features[mean_name] = mean.get()


def main() -> None:
    with Path("chargebacks.csv").open() as file:
        charged_back = {row["id"] for row in csv.DictReader(file)}
    models: dict[str, Any] = {
        "score": preprocessing.StandardScaler() | linear_model.LogisticRegression(),
        "tree": tree.HoeffdingTreeClassifier(),
    }
    amounts = History("customer")
    frauds = History("terminal")
    queue: deque[Waiting] = deque()
    with Path("payments.csv").open() as payments, Path("scores.jsonl").open("w") as scores:
        for row in csv.DictReader(payments):
            time = datetime.fromisoformat(row["time"])
            while queue and queue[0].deadline <= time:
                over = queue.popleft()
                is_fraud = over.id in charged_back
                frauds.add(over.terminal, float(is_fraud), over.deadline)
                for model in models.values():
                    model.learn_one(over.features, is_fraud)
            amount = float(row["amount"])
            features = {"amount": amount}
            amounts.write_into(features, row["customer"])
            frauds.write_into(features, row["terminal"])
            usual = features["customer_mean_30"]
            features["ratio"] = amount / usual if usual else 1.0
            answers = {
                name: model.predict_proba_one(features).get(True, 0.0)
                for name, model in models.items()
            }
            scores.write(json.dumps({"id": row["id"], **answers}) + "\n")
            amounts.add(row["customer"], amount, time)
            queue.append(Waiting(time + WAIT, row["id"], row["terminal"], features))


if __name__ == "__main__":
    main()
