"""What a river user writes for a file: `river_loop.py categories|numbers INPUT OUTPUT`."""

import csv
import json
import sys
from typing import Any

from river import linear_model, preprocessing

if __name__ == "__main__":
    kind, source, target = sys.argv[1:]
    model: Any = linear_model.LogisticRegression()
    if kind == "numbers":
        model = preprocessing.StandardScaler() | model
    with open(source, newline="") as rows, open(target, "w") as out:
        for number, row in enumerate(csv.DictReader(rows)):
            y = row.pop("label") == "1"
            if kind == "numbers":
                x = {name: float(value) for name, value in row.items()}
            else:
                x = {f"{name}={value}": 1.0 for name, value in row.items()}
            score = model.predict_proba_one(x)[True]
            out.write(json.dumps({"id": number, "prediction": score > 0.5, "score": score}) + "\n")
            model.learn_one(x, y)
