"""Small streams for bandits, and the configs that read them."""

import random

COLORS = ("red", "green", "blue")
RIVER = {"type": "river", "name": "river", "model": "linear_model.LinearRegression"}
SMALL_TREES = {"type": "tree_boost", "rounds": 6, "window": 200, "refit_every": 50}
FIXED = {"actions": list(COLORS)}
LISTED = {"actions": {"field": "offers"}}
LOG = {"logged": {"action": "shown", "probability": "chance"}}
JOIN = {"column": "y", "join": {"wait": 9, "otherwise": 0}}


def bandit(*parts, label="y", learners=("linear",), **config):
    section = {key: value for part in parts for key, value in part.items()}
    common = {"task": "bandit", "id": "id", "label": label, "learners": list(learners)}
    return common | {"bandit": section} | config


def visits(count, seed=0, lists=False):
    """The right action, `y`, is the visitor's favourite color, which `taste` gives away."""
    draw = random.Random(seed)
    rows = []
    for number in range(count):
        favourite = draw.choice(COLORS)
        row = {"id": number, "taste": favourite[0], "age": draw.randrange(90), "y": favourite}
        if lists:
            names = draw.sample([*COLORS, f"new{number // 40}"], draw.randrange(2, 5))
            row["offers"] = [{"id": name, "letters": len(name)} for name in names]
        rows.append(row)
    return rows


def logged(rows, seed=0):
    """As a policy that draws evenly would have logged them."""
    draw = random.Random(seed)
    log = []
    for row in rows:
        names = [offer["id"] for offer in row["offers"]] if "offers" in row else COLORS
        shown = draw.choice(names)
        log.append(row | {"shown": shown, "chance": 1 / len(names), "y": int(shown == row["y"])})
    return log


def with_late_rewards(rows, seed=0):
    """Some get a reward a few events later, and a few just before."""
    draw = random.Random(seed)
    placed = [(row["id"], {k: v for k, v in row.items() if k != "y"}) for row in rows]
    for row in rows:
        if draw.random() < 0.4:
            reward = {"id": row["id"], "y": draw.randrange(1, 4)}
            placed.append((row["id"] + draw.uniform(-0.5, 6), reward))
    return [record for _, record in sorted(placed, key=lambda pair: pair[0])]
