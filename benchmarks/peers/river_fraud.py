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


class Scorer:
    def __init__(self) -> None:
        with Path("chargebacks.csv").open() as file:
            self._charged_back = {row["id"] for row in csv.DictReader(file)}
        self._models: dict[str, Any] = {
            "score": preprocessing.StandardScaler() | linear_model.LogisticRegression(),
            "tree": tree.HoeffdingTreeClassifier(),
        }
        self._amounts = History("customer")
        self._frauds = History("terminal")
        self._queue: deque[Waiting] = deque()

    def score(self, row: dict[str, str]) -> dict[str, object]:
        time = datetime.fromisoformat(row["time"])
        while self._queue and self._queue[0].deadline <= time:
            over = self._queue.popleft()
            is_fraud = over.id in self._charged_back
            self._frauds.add(over.terminal, float(is_fraud), over.deadline)
            for model in self._models.values():
                model.learn_one(over.features, is_fraud)
        amount = float(row["amount"])
        features = {"amount": amount}
        self._amounts.write_into(features, row["customer"])
        self._frauds.write_into(features, row["terminal"])
        usual = features["customer_mean_30"]
        features["ratio"] = amount / usual if usual else 1.0
        answers = {
            name: model.predict_proba_one(features).get(True, 0.0)
            for name, model in self._models.items()
        }
        self._amounts.add(row["customer"], amount, time)
        self._queue.append(Waiting(time + WAIT, row["id"], row["terminal"], features))
        return {"id": row["id"], **answers}


def main() -> None:
    scorer = Scorer()
    with Path("payments.csv").open() as payments, Path("scores.jsonl").open("w") as scores:
        for row in csv.DictReader(payments):
            scores.write(json.dumps(scorer.score(row)) + "\n")


if __name__ == "__main__":
    main()
