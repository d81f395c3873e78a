"""Sends made-up visits to offers.yaml, and clicks on some of what it shows them.

Each segment likes one kind of offer, and clicks on it a quarter of the time. It clicks on any other
one time in fifty. Usage: python visitors.py [VISITS] [ADDRESS]
"""

import json
import random
import sys
import time
import urllib.request
from typing import Any

TASTES = {"student": "shoes", "parent": "bags", "retired": "coats", "tourist": "hats"}
KINDS = list(TASTES.values())
OFFERS = [
    {"id": f"{KINDS[n % 4]}-{n}", "kind": KINDS[n % 4], "price": 10 + 7 * n} for n in range(12)
]
AT_ONCE = 100
TRIES = 60


def visit(number: int) -> dict[str, Any]:
    draw = random.Random(number)
    return {"visit": number, "segment": draw.choice(list(TASTES)), "offers": draw.sample(OFFERS, 6)}


def is_clicked(record: dict[str, Any], offer: str) -> bool:
    chance = 0.25 if offer.startswith(TASTES[record["segment"]]) else 0.02
    return random.Random(f"click {record['visit']}").random() < chance


def post(address: str, records: list[dict[str, Any]]) -> Any:
    """It is safe to send a request again, since a visit that was answered gets the same answer."""
    request = urllib.request.Request(address, json.dumps(records).encode())
    for _ in range(TRIES):
        try:
            with urllib.request.urlopen(request) as response:
                return json.load(response)
        except OSError as error:
            if getattr(error, "code", 503) != 503:
                raise
            time.sleep(1)
    sys.exit(f"{address} does not answer.")


def main(count: int, address: str) -> None:
    clicks = 0
    for start in range(0, count, AT_ONCE):
        visits = [visit(number) for number in range(start, min(start + AT_ONCE, count))]
        shown = zip(visits, post(f"{address}/events", visits), strict=True)
        clicked = [each for each, answer in shown if is_clicked(each, answer["prediction"])]
        post(f"{address}/labels", [{"visit": each["visit"], "reward": 1} for each in clicked])
        clicks += len(clicked)
        if (start + AT_ONCE) % 2000 == 0:
            print(f"{start + AT_ONCE:>7,} visits: {clicks / 2000:.1%} of the last 2,000 clicked")
            clicks = 0


if __name__ == "__main__":
    visits = int(sys.argv[1]) if sys.argv[1:] else 10_000
    main(visits, sys.argv[2].rstrip("/") if sys.argv[2:] else "http://localhost:8080")
