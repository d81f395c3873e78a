"""The learners beside river's and Vowpal Wabbit, on the public data sets in $STREAMLEARN_DATA."""

import itertools
import os
import statistics
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import streamlearn
from benchmarks import generating
from benchmarks.measuring import PEERS, medians, pipeline, show, summary, timed, warm_up
from benchmarks.peers import moa
from streamlearn.cli import tune_process
from streamlearn.commands.data_files import chunks_of, file_source, plain_context
from streamlearn.contracts.format import Expectations

DATA_SETS = (
    "votes",
    "phishing",
    "mushroom",
    "adult",
    "weather",
    "elec",
    "sms",
    "segment",
    "chessboard",
    "sea",
    "covtype",
)
_OURS = ("tree_boost", "stump_boost", "linear", "winnow")
_LONG = 1_000_000
Pairs = list[tuple[dict[str, Any], Any]]


def data_path(name: str) -> Path:
    if "STREAMLEARN_DATA" not in os.environ:
        sys.exit("This needs the public data sets in $STREAMLEARN_DATA: see docs/contributing.md.")
    return next(Path(os.environ["STREAMLEARN_DATA"]).absolute().glob(f"{name}.csv*"))


def encoded(name: str, input: Any) -> Pairs:
    encoder = streamlearn.Encoder(input, columns={"text": "text"})
    chunks = chunks_of(file_source(data_path(name)), plain_context(Expectations(known=["label"])))
    records = [record for chunk in chunks for record in chunk.records.dicts()]
    labels = [record.pop("label") for record in records]
    return list(zip(map(encoder.encode, records), labels, strict=True))


def _microseconds_per_row(model: Any, pairs: Pairs) -> float:
    began = time.perf_counter()
    for x, y in pairs:
        model.predict_one(x)
        model.learn_one(x, y)
    return 1e6 * (time.perf_counter() - began) / len(pairs)


def repeated(folder: Path, name: str) -> Path:
    header, *lines = data_path(name).read_text().splitlines()
    return generating.write(
        folder / f"{name}.csv", [header, *itertools.islice(itertools.cycle(lines), _LONG)]
    )


def _boosting(folder: Path) -> Iterator[tuple[str, ...]]:
    from river import forest

    for name in ("elec", "adult"):
        pairs = encoded(name, "raw")
        nominal = [key for key, value in pairs[0][0].items() if isinstance(value, str)] or None
        peer = forest.ARFClassifier(10, nominal_attributes=nominal, seed=0)
        source = {"type": "file", "path": data_path(name)}
        config = {"source": source, "label": "label", "learners": ["stump_boost"]}
        long_run = pipeline(folder, name, repeated(folder, name), learners=["stump_boost"])
        rounds = [
            (
                _microseconds_per_row(peer.clone(), pairs),
                1e6 / streamlearn.run(config)["records_per_second"],
                1e6 * timed(long_run).seconds / _LONG,
            )
            for _ in range(5)
        ]
        theirs, *own = map(statistics.median, zip(*rounds, strict=True))
        yield name, f"{theirs:.0f}", *(f"{each:.1f} ({theirs / each:.0f} times)" for each in own)


def _moa(name: str, folder: Path) -> moa.Outcome:
    return moa.forest([x | {"label": y} for x, y in encoded(name, "raw")], folder)


def trees(folder: Path) -> None:
    """One pass of each file. Ours is the whole run, from reading to scoring, without start-up."""
    tune_process()
    rows = []
    for name in ("elec", "covtype"):
        source = {"type": "file", "path": data_path(name)}
        config = {"source": source, "label": "label", "learners": ["tree_boost"]}
        streamlearn.run(config)
        rounds = [
            (
                _moa(name, folder).microseconds_a_row,
                1e6 / streamlearn.run(config)["records_per_second"],
            )
            for _ in range(5)
        ]
        theirs, ours = map(statistics.median, zip(*rounds, strict=True))
        rows.append((name, f"{theirs:.0f}", f"{ours:.1f}", f"{theirs / ours:.1f}"))
    show(("Microseconds a row", "MOA's 10-tree forest", "tree_boost", "Times"), rows)


def speed(folder: Path) -> None:
    from river import linear_model

    from streamlearn_winnow import BalancedWinnow, Winnow

    warm_up()
    ours = "stump_boost, one pass, start-up excluded", "stump_boost, 1,000,000 rows, whole process"
    show(("Microseconds a row", "river's 10-tree forest", *ours), _boosting(folder))

    names = generating.header()[:-1]
    pairs: Pairs = [
        ({f"{name}={value}": 1.0 for name, value in zip(names, row, strict=False)}, row[-1] == "1")
        for row in generating.rows(50_000)
    ]
    models = linear_model.LogisticRegression(), BalancedWinnow(), Winnow(n_features=800)
    rounds = [[_microseconds_per_row(model.clone(), pairs) for model in models] for _ in range(5)]
    costs = [statistics.median(column) for column in zip(*rounds, strict=True)]
    show(
        ("`predict_one` and `learn_one`", "Microseconds a row", "Speed, river = 1"),
        (
            (type(m).__name__, f"{c:.1f}", f"{costs[0] / c:.2f}")
            for m, c in zip(models, costs, strict=True)
        ),
    )

    steps = ["preprocessing.StandardScaler", "linear_model.LogisticRegression"]
    hosted = [{"type": "river", "model": steps, "input": "raw"}]
    loop = [
        sys.executable,
        PEERS / "river_loop.py",
        "numbers",
        folder / "elec.csv",
        folder / "loop.out",
    ]
    ran = medians(
        {
            "plain loop": loop,
            "streamlearn": pipeline(folder, "river", folder / "elec.csv", learners=hosted),
        },
        folder,
    )
    assert summary(folder, "river")["learned"] == _LONG
    show(
        ("river's scaler and logistic regression", "Seconds", "Time, loop = 1"),
        (
            (n, f"{c.seconds:.1f}", f"{c.seconds / ran['plain loop'].seconds:.2f}")
            for n, c in ran.items()
        ),
    )


def _vowpal_wabbit(name: str) -> float:
    """Its defaults, on the same encoding as river's linear model."""
    import vowpalwabbit

    pairs, numbers, right = encoded(name, "numeric"), dict[str, int](), 0
    classes = list(dict.fromkeys(y for _, y in pairs))
    model = vowpalwabbit.Workspace(f"--quiet --oaa {len(classes)}")
    for x, y in pairs:
        line = "| " + " ".join(f"f{numbers.setdefault(k, len(numbers))}:{v}" for k, v in x.items())
        right += model.predict(line) == classes.index(y) + 1
        model.learn(f"{classes.index(y) + 1} {line}")
    return right / len(pairs)


def _accuracy_row(name: str, folder: Path) -> list[str]:
    has_many = name in ("segment", "chessboard", "covtype")
    linear = "SoftmaxRegression" if has_many else "LogisticRegression"
    peers = f"linear_model.{linear}", "tree.HoeffdingTreeClassifier", "forest.ARFClassifier"
    config: dict[str, Any] = {"source": {"type": "file", "path": data_path(name)}, "label": "label"}
    config["features"] = {"columns": {"text": "text"} if name == "sms" else {}}
    theirs = [{"type": "river", "name": model, "model": model} for model in peers]
    plain = streamlearn.run(config | {"learners": [*_OURS, *theirs]})
    late = streamlearn.run(
        config | {"learners": ["tree_boost"], "label": {"column": "label", "delay": 100}}
    )
    cards = [*plain["baselines"].values(), *plain["learners"].values()]
    return [
        name,
        *(f"{100 * card['accuracy']:.1f}" for card in cards),
        "" if name == "sms" else f"{100 * _moa(name, folder).accuracy:.1f}",
        f"{100 * _vowpal_wabbit(name):.1f}",
        f"{100 * late['published']['accuracy']:.1f}",
    ]


def accuracy(folder: Path) -> None:
    peers = "river linear", "Hoeffding tree", "river's forest", "MOA's forest", "Vowpal Wabbit"
    show(
        ("Data", "Majority", "No change", *_OURS, *peers, "tree_boost, labels 100 late"),
        (_accuracy_row(name, folder) for name in DATA_SETS),
    )
