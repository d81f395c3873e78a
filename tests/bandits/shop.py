"""A generated shop, whose visitors click on the offer that they are shown with a known chance."""

from collections import deque
from dataclasses import dataclass

import numpy as np

import streamlearn

KINDS = ("shoes", "bags", "coats", "hats", "socks", "belts")
SEGMENTS = ("student", "parent", "retired", "athlete", "tourist")
DEVICES = ("phone", "tablet", "desktop")
IN_STOCK = 30
WAIT = 1000
"""The events for which a visit waits for its click."""
CONFIG = {
    "task": "bandit",
    "id": "visit",
    "bandit": {"actions": {"field": "offers"}},
    "label": {"column": "reward", "join": {"wait": WAIT, "otherwise": 0}},
}


@dataclass(frozen=True)
class Visit:
    record: dict
    chances: dict
    """Of a click, by the offer's id."""
    luck: float
    """The visitor clicks on an offer whose chance is above this."""
    lag: int
    """The events after which that click comes."""


def visits(count, seed=0, restock_every=2000, upset_at=None):
    """Each lists 5 to 15 of the offers in stock. At `upset_at`, the best and the worst swap."""
    random = np.random.default_rng(seed)
    tastes = random.normal(0, 0.4, (len(SEGMENTS), len(KINDS)))
    thrift = random.normal(0, 0.2, len(DEVICES))

    def new_offer(number):
        kind, price = int(random.integers(len(KINDS))), round(float(random.uniform(5, 95)), 2)
        return {"id": f"offer-{number}", "kind": KINDS[kind], "price": price}, random.normal(0, 0.4)

    stock = [new_offer(number) for number in range(IN_STOCK)]
    for number in range(count):
        if number and number % restock_every == 0:
            stock = [*stock[1:], new_offer(IN_STOCK + number)]
        if number == upset_at:
            stock = [(offer, -appeal) for offer, appeal in stock]
            tastes = -tastes
        segment, device = int(random.integers(len(SEGMENTS))), int(random.integers(len(DEVICES)))
        listed = [stock[n] for n in random.permutation(IN_STOCK)[: random.integers(5, 16)]]
        chances = {}
        for offer, appeal in listed:
            log_odds = -3.8 + appeal + tastes[segment, KINDS.index(offer["kind"])]
            log_odds += thrift[device] * (offer["price"] - 50) / 26
            chances[offer["id"]] = float(1 / (1 + np.exp(-log_odds)))
        record = {
            "visit": number,
            "segment": SEGMENTS[segment],
            "device": DEVICES[device],
            "age": int(random.integers(18, 80)),
            "offers": [offer for offer, _ in listed],
        }
        yield Visit(record, chances, float(random.random()), int(random.integers(100, WAIT // 2)))


def serve(session: streamlearn.Session, stream, at_once=100):
    """Shows each visitor what the session draws. Returns the true chance of each click."""
    stream = list(stream)
    earned, clicks = [], deque()
    for start in range(0, len(stream), at_once):
        part = stream[start : start + at_once]
        clicks = deque(sorted(clicks))
        records = []
        for visit in part:
            while clicks and clicks[0][0] <= visit.record["visit"]:
                records.append({"visit": clicks.popleft()[1], "reward": 1})
            records.append(visit.record)
        for visit, answer in zip(part, session.push(records), strict=True):
            earned.append(visit.chances[answer["prediction"]])
            if visit.luck < earned[-1]:
                clicks.append((visit.record["visit"] + visit.lag, visit.record["visit"]))
    return np.array(earned)
