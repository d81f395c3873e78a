"""Writes made-up payments and chargebacks to data/, with merchants, logins and a deny list.

About 0.3% are fraud. No field shows that: a fraud is a payment several times larger than its own
card's usual one, and would be ordinary on a richer card. Some follow failed logins.
"""

import csv
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path

START = datetime(2025, 1, 1, tzinfo=UTC)
CARDS, MERCHANTS = 800, 200
Row = dict[str, object]


def payment(number: int, draw: random.Random) -> tuple[Row, datetime, bool]:
    time = START + timedelta(seconds=20 * number)
    card = draw.randrange(CARDS)
    is_fraud = draw.random() < 0.003
    usual = 5 * 100 ** (card * 37 % CARDS / CARDS)
    size = draw.uniform(4, 8) if is_fraud else draw.uniform(0.3, 1.7)
    row: Row = {
        "payment_id": f"p{number}",
        "time": time.isoformat(),
        "card": f"c{card}",
        "merchant": f"m{draw.randrange(MERCHANTS)}",
        "amount": round(usual * size, 2),
    }
    return row, time, is_fraud


def merchants(draw: random.Random) -> list[Row]:
    return [
        {
            "merchant_id": f"m{number}",
            "category": draw.choice(["food", "fuel", "travel", "toys"]),
            "lat": round(draw.uniform(48, 52), 4),
            "lon": round(draw.uniform(2, 13), 4),
        }
        for number in range(MERCHANTS)
    ]


def logins(made: list[tuple[Row, datetime, bool]], draw: random.Random) -> list[Row]:
    rows: list[Row] = [
        {
            "user": row["card"],
            "at": (time - timedelta(seconds=draw.randrange(1, 600))).isoformat(),
            "success": draw.random() > (0.7 if is_fraud else 0.1),
        }
        for row, time, is_fraud in made
        if draw.random() < 0.2
    ]
    return sorted(rows, key=lambda row: str(row["at"]))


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
            "status": "opened",
        }
        for row, time, fraud in made[past:]
        if fraud
    ]
    folder.mkdir(exist_ok=True)
    write(folder / "history.csv", history)
    write(folder / "payments.csv", [row for row, _, _ in made[past:]])
    write(folder / "chargebacks.csv", sorted(chargebacks, key=lambda row: str(row["time"])))
    write(folder / "merchants.csv", merchants(draw))
    write(folder / "logins.csv", logins(made, draw))
    write(folder / "denylist.csv", [{"card": "c13"}])


if __name__ == "__main__":
    generate(Path(__file__).parent / "data")
