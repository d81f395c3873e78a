"""Bandits beside Vowpal Wabbit: on labelled files, on a generated shop, and for speed."""

import collections
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

import streamlearn
from benchmarks import generating
from benchmarks.learners import data_path, encoded
from benchmarks.measuring import Command, medians, pipeline, show, summary, warm_up
from tests.bandits import shop

_FILES = ("segment", "covtype", "mushroom", "adult")
_EXPLORERS = {"epsilon-greedy": "--epsilon 0.05", "SquareCB": "--squarecb"}
_VISITS, _SHOPS = 200_000, 3
_ROWS, _ACTIONS = 2_000_000, 10


class _Wabbit:
    """`--cb_explore_adf`, with pairs of the event's features and the action's."""

    def __init__(self, options: str, cost_of_nothing: float = 0.0) -> None:
        import vowpalwabbit

        self._cost_of_nothing = cost_of_nothing
        self._model = vowpalwabbit.Workspace(f"--quiet --cb_explore_adf -q ea -b 20 {options}")
        self._random = np.random.default_rng(0)

    def draw(self, event: str, actions: Sequence[str]) -> tuple[int, float]:
        chances = np.array(self._model.predict([f"shared |e {event}", *actions]))
        drawn = int(self._random.choice(len(chances), p=chances / chances.sum()))
        return drawn, float(chances[drawn])

    def learn(
        self, event: str, actions: Sequence[str], drawn: int, chance: float, reward: float
    ) -> None:
        lines = list(actions)
        lines[drawn] = f"0:{self._cost_of_nothing - reward}:{chance} {lines[drawn]}"
        self._model.learn([f"shared |e {event}", *lines])


def _wabbit_on_a_file(name: str, options: str) -> float:
    """The better of the two usual ways to turn a reward into a cost."""
    return max(_earned_on_a_file(name, _Wabbit(options, cost)) for cost in (0.0, 1.0))


def _earned_on_a_file(name: str, wabbit: _Wabbit) -> float:
    pairs, numbers, earned = encoded(name, "numeric"), dict[str, int](), 0
    classes = list(dict.fromkeys(y for _, y in pairs))
    actions = [f"|a a{number}" for number in range(len(classes))]
    for x, y in pairs:
        event = " ".join(f"f{numbers.setdefault(k, len(numbers))}:{v}" for k, v in x.items())
        drawn, chance = wabbit.draw(event, actions)
        earned += (reward := classes[drawn] == y)
        wabbit.learn(event, actions, drawn, chance, reward)
    return earned / len(pairs)


def _ours_on_a_file(name: str, learners: list[str]) -> float:
    config = {"source": {"type": "file", "path": data_path(name)}, "label": "label"}
    bandit = {"task": "bandit", "bandit": {"simulate": True}, "learners": learners}
    result = streamlearn.run(config | bandit)
    # The first event has no action to draw, and earns nothing.
    return float(result["published"]["reward"] * result["scored"] / result["predicted"])


def on_files(folder: Path) -> None:
    ours = {name: [name] for name in ("tree_boost", "linear")}
    ours["published"] = list(ours)
    rows = (
        (
            name,
            *(f"{100 * _ours_on_a_file(name, learners):.1f}" for learners in ours.values()),
            *(f"{100 * _wabbit_on_a_file(name, options):.1f}" for options in _EXPLORERS.values()),
        )
        for name in _FILES
    )
    show(("Data", *ours, *(f"Vowpal Wabbit, {name}" for name in _EXPLORERS)), rows)


def _wabbit_in_the_shop(visits: list[shop.Visit], options: str) -> list[float]:
    """It learns each reward as late as streamlearn does."""
    wabbit = _Wabbit(options)
    waiting: collections.deque[tuple[str, list[str], int, float, float]] = collections.deque()
    earned = []
    for visit in visits:
        record, offers = visit.record, visit.record["offers"]
        event = f"{record['segment']} {record['device']} age:{(record['age'] - 49) / 18:.3f}"
        actions = [f"|a {o['id']} {o['kind']} price:{(o['price'] - 50) / 26:.3f}" for o in offers]
        drawn, chance = wabbit.draw(event, actions)
        earned.append(visit.chances[offers[drawn]["id"]])
        waiting.append((event, actions, drawn, chance, float(visit.luck < earned[-1])))
        if len(waiting) > shop.WAIT:
            wabbit.learn(*waiting.popleft())
    return earned


def in_the_shop(folder: Path) -> None:
    earned = collections.defaultdict(list)
    for seed in range(_SHOPS):
        visits = list(shop.visits(_VISITS, seed, upset_at=_VISITS // 2))
        earned["The best offer, known beforehand"].append([max(v.chances.values()) for v in visits])
        for name, learners in (("published", None), *[(n, [n]) for n in ("linear", "tree_boost")]):
            session = streamlearn.Session(shop.CONFIG | {"learners": learners})
            earned[f"streamlearn, {name}"].append(shop.serve(session, visits))
        for name, options in _EXPLORERS.items():
            earned[f"Vowpal Wabbit, {name}"].append(_wabbit_in_the_shop(visits, options))
        earned["At random"].append([np.mean(list(v.chances.values())) for v in visits])
    spans = {
        "All": slice(None),
        "The 20,000 before the change": slice(_VISITS // 2 - 20_000, _VISITS // 2),
        "The 20,000 after": slice(_VISITS // 2, _VISITS // 2 + 20_000),
        "The last 20,000": slice(-20_000, None),
    }
    show(
        ("Clicks, percent", *spans),
        (
            (name, *(f"{100 * np.array(runs)[:, span].mean():.2f}" for span in spans.values()))
            for name, runs in earned.items()
        ),
    )


def _with_ten_classes() -> Iterator[list[str]]:
    for *values, _ in generating.rows(_ROWS):
        yield [*values, str(int(values[0][1:]) % _ACTIONS + 1)]


def speed(folder: Path) -> None:
    warm_up()
    header = generating.header()
    table = generating.write(folder / "rows.csv", map(",".join, [header, *_with_ten_classes()]))
    template = "%s | " + " ".join(f"{name}=%s" for name in header[:-1])
    lines = (template % (row[-1], *row[:-1]) for row in _with_ten_classes())
    wabbit = [sys.executable, "-m", "vowpalwabbit", "--quiet", "-b", "20", "-p", folder / "vw.out"]
    wabbit += ["-d", generating.write(folder / "rows.vw", lines), "--cbify", str(_ACTIONS)]
    bandit = {"simulate": True, "actions": list(range(1, _ACTIONS + 1))}
    commands: dict[str, Command] = {
        "streamlearn, linear": pipeline(
            folder, "ours", table, task="bandit", bandit=bandit, learners=["linear"]
        ),
        "Vowpal Wabbit, --cb_explore_adf": [*wabbit, "--cb_explore_adf"],
        "Vowpal Wabbit, --cb_explore": wabbit,
    }
    costs = medians(commands, folder)
    assert summary(folder, "ours")["learned"] == _ROWS
    ours = next(iter(costs.values())).seconds
    show(
        ("Ten actions", "Seconds", "Events a second", "Times ours"),
        (
            (
                name,
                f"{cost.seconds:.1f}",
                f"{_ROWS / cost.seconds:,.0f}",
                f"{cost.seconds / ours:.2f}",
            )
            for name, cost in costs.items()
        ),
    )
