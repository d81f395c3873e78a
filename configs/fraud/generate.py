"""Writes made-up payments to data/: history.csv, payments.csv and chargebacks.csv.

About 0.3% are fraud: exactly the large payments from a new device on a young account.
"""

import csv
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

START = datetime(2025, 1, 1, tzinfo=UTC)
COUNTRIES = ("US", "GB", "DE", "FR", "BR", "IN", "JP")
MERCHANTS = ("grocery", "travel", "games", "fashion", "electronics")
Row = dict[str, object]


def payment(number: int, draw: random.Random) -> tuple[Row, datetime, bool]:
    time = START + timedelta(seconds=20 * number)
    amount, days = round(draw.lognormvariate(3.7, 1.1), 2), draw.randint(0, 400)
    is_new_device = draw.random() < 0.2
    row: Row = {
        "payment_id": f"p{number}",
        "time": time.isoformat(),
        "amount": amount,
        "account_days": days,
        "new_device": "yes" if is_new_device else "no",
        "country": draw.choice(COUNTRIES),
        "merchant": draw.choice(MERCHANTS),
    }
    return row, time, is_new_device and amount > 150 and days < 50


def write(path: Path, rows: list[Row]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def generate(folder: Path, past: int = 100_000, live: int = 40_000, seed: int = 0) -> None:
    draw = random.Random(seed)
    made = [payment(number, draw) for number in range(past + live)]
    history = [row | {"outcome": "fraud" if fraud else "ok"} for row, _, fraud in made[:past]]
    chargebacks: list[Row] = [
        {
            "payment": row["payment_id"],
            "time": (time + timedelta(hours=draw.uniform(1, 40))).isoformat(),
        }
        for row, time, fraud in made[past:]
        if fraud
    ]
    folder.mkdir(exist_ok=True)
    write(folder / "history.csv", history)
    write(folder / "payments.csv", [row for row, _, _ in made[past:]])
    write(folder / "chargebacks.csv", sorted(chargebacks, key=lambda row: str(row["time"])))


if __name__ == "__main__":
    generate(Path(__file__).parent / "data")
