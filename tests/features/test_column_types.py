"""What a config with no types makes of its columns, and what `init` writes."""

import base64
import logging
import random

import pytest
import yaml

import streamlearn
from streamlearn import ConfigError, Session
from streamlearn.commands.starter_config import commented_config
from streamlearn.pipeline.assessment import judge
from tests.support import cli, comparable, run, write_csv, write_jsonl

TREE = {"type": "river", "model": "tree.HoeffdingTreeClassifier"}


def payments(count=1200, **columns):
    draw = random.Random(1)
    amounts = [round(draw.uniform(0, 100), 2) for _ in range(count)]
    return [
        {"amount": amount, "y": "yes" if amount > 50 else "no"}
        | {name: make(n, draw) for name, make in columns.items()}
        for n, amount in enumerate(amounts)
    ]


def untidy():
    rows = payments(
        postcode=lambda n, _: "10115" if n % 10 == 0 else f"SW{n % 7} 1AA",
        invoice=lambda n, _: f"C{n}" if n > 1100 and n % 20 == 0 else 500_000 + n // 3,
        store_id=lambda _, draw: draw.randrange(9),
        token=lambda _, draw: f"t{draw.random()}",
        note=lambda _, draw: " ".join(draw.choices(["big", "red", "old", "box", "wet"], k=7)),
        rooms=lambda n, draw: "4+" if n % 25 == 24 else draw.randrange(1, 4),
        late=lambda n, draw: "" if n < 1050 else "pending" if n == 1050 else draw.random(),
    )
    rows[0]["amount"], rows[1]["amount"], rows[2]["amount"] = "pending", "None", "-"
    return rows


def features_by_init(path):
    return yaml.safe_load(commented_config(path, "y"))["features"]


def types_of(session):
    columns = session._pipeline.columns
    return dict(zip(columns.names, columns.types, strict=True))


TYPES = {"amount": "number", "postcode": "category", "invoice": "ignore", "store_id": "category"}
TYPES |= {"token": "ignore", "note": "text", "rooms": "category"}


@pytest.mark.parametrize("size", [7, 5000])
def test_a_file_with_no_types_gives_the_results_of_init_s(tmp_path, size):
    path = write_csv(tmp_path / "e.csv", untidy())
    features = features_by_init(path)
    # It names that column as the id.
    features["columns"]["token"] = "ignore"
    assert features["columns"] == TYPES | {"late": "auto"}
    config = {"learners": ["linear", "tree_boost"], "batch": {"size": size}}
    bare = run(path, **config)
    assert bare.predictions == run(path, features=features, **config).predictions
    assert [letter["position"][-2:] for letter in bare.dead_letters] == [":2"]
    assert bare.summary["published"]["window"]["accuracy"] > 0.95


def test_a_live_stream_is_answered_at_once_and_comes_to_the_same_types(tmp_path):
    rows = untidy()
    config = {"label": "y", "learners": ["linear", TREE]}
    whole, in_turns = Session(config), Session(config)
    expected = whole.push(rows)
    found = []
    for part in [*([row] for row in rows[:40]), rows[40:990], rows[990:1060], rows[1060:]]:
        found += in_turns.push(part)
        if len(part) > 1:
            in_turns.save(tmp_path)
            in_turns = Session(config, resume=tmp_path)
    # The first `4+` among the counts looks like a mistake. The second shows that it is none.
    assert found == expected and len(found) == len(rows) - 1
    assert types_of(whole) == types_of(in_turns) == TYPES | {"late": "number"}
    states = (comparable(each._pipeline.read.reader.get_state()) for each in (whole, in_turns))
    assert next(states) == next(states)
    assert not any("failures" in card for card in whole.summary()["learners"].values())


def test_events_may_wait_for_labels_while_their_column_changes_type():
    rows = untidy()[:200]
    config = {"label": {"column": "y", "delay": 30}, "learners": ["linear", "winnow"]}
    assert run(rows, batch={"size": 1}, **config).predictions == run(rows, **config).predictions


def test_a_file_s_way_of_writing_numbers_and_dates_is_found_and_kept(tmp_path):
    rows = payments(100, day=lambda n, _: f"2025-03-{1 + n // 4:02}")
    local = [
        row | {"amount": str(row["amount"]).replace(".", ","), "day": f"{row['day'][8:]}/03/2025"}
        for row in rows
    ]
    config = {"time": "day", "label": {"column": "y", "delay": "1d"}, "learners": ["linear"]}
    found = []
    for count in (60, 100):
        path = write_csv(tmp_path / "local.csv", local[:count])
        found += run(path, state=tmp_path / "state", **config).predictions
    assert found == run(write_csv(tmp_path / "plain.csv", rows), **config).predictions


def test_a_code_is_one_category_however_a_data_frame_saved_it(tmp_path):
    rows = payments(200, store=lambda n, _: n % 5)
    floats = [row | {"store": float(row["store"])} if n % 2 else row for n, row in enumerate(rows)]
    found, expected = (run(write_csv(tmp_path / "e.csv", each)) for each in (floats, rows))
    assert found.predictions == expected.predictions


@pytest.mark.parametrize("null", ["NULL", "\\N", "(null)", "#N/A"])
def test_a_database_s_null_is_missing_wherever_it_is(null):
    def answers(missing):
        rows = payments(
            120,
            id=lambda n, _: missing if n % 9 == 0 else f"e{n}",
            card=lambda n, _: missing if n % 4 == 0 else f"c{n % 3}",
            note=lambda n, _: missing if n % 5 == 0 else "a b",
        )
        rows[50]["y"] = missing
        transforms = [
            {"type": "window", "key": "card", "over": 50, "name": "card"},
            {"type": "derive", "columns": {"gap": "is_missing(card)"}},
        ]
        config = {"id": "id", "transforms": transforms, "features": {"columns": {"note": "text"}}}
        return run(rows, extras={"include": ["card", "gap", "card_count_50"]}, **config).predictions

    assert answers(null) == answers(None)


class Spy:
    def transform_one(self, x):
        return {"seen": repr(x["id"]), "next": x["account"] + 1}


@pytest.mark.parametrize("write", [write_csv, write_jsonl])
def test_whole_numbers_past_two_to_the_53_are_exact(tmp_path, write):
    big = 2**60
    rows = payments(12, id=lambda n, _: big + n, account=lambda n, _: big + n % 4)
    columns = {"shard": "account % 2", "gap": "id - account", "first": "coalesce(account, 0)"}
    found = run(
        write(tmp_path / f"e.{write.__name__[6:]}", rows),
        id="id",
        where=f"account != {big + 1} and id >= {big + 2}",
        transforms=[{"type": "derive", "columns": columns}, Spy()],
        features={"columns": {"account": "ignore"}},
        extras={"include": [*columns, "seen", "next"]},
    )
    kept = [(row["id"], row["account"]) for row in rows[2:] if row["account"] != big + 1]
    assert [list(p["fields"].values()) for p in found.predictions] == [
        [account % 2, id - account, account, str(id), account + 1] for id, account in kept
    ]


def test_decimals_in_base64_are_named_and_never_learned(tmp_path, caplog):
    rows = [
        row | {"amount": base64.b64encode(round(row["amount"] * 100).to_bytes(2)).decode()}
        for row in payments(100, kind=lambda n, _: ["cash", "card", "km/h"][n % 3])
    ]
    path = write_jsonl(tmp_path / "e.jsonl", rows)
    assert features_by_init(path)["columns"] == {"amount": "ignore", "kind": "category"}
    assert "decimal.handling.mode" in caplog.text
    for source, features in ((path, {}), (rows, {}), (rows, {"columns": {"amount": "number"}})):
        with pytest.raises(streamlearn.StreamlearnError, match=r"'amount'.*decimal.handling.mode"):
            run(source, features=features)
    with pytest.raises(ConfigError):
        Session({"label": "y"}).push(rows[0])


def leaky(make_label, **columns):
    draw = random.Random(2)
    rows = [{name: make(draw) for name, make in columns.items()} for _ in range(1500)]
    return [row | {"x": draw.random(), "y": make_label(row, draw)} for row in rows]


LEAKS = {
    "a reason": leaky(
        lambda row, _: "left" if row["a"] else "stayed",
        a=lambda draw: draw.choice(["", "", "price", "moved"]),
    ),
    "a refund for most": leaky(
        lambda row, draw: int(row["a"] > 0 or draw.random() < 0.03),
        a=lambda draw: draw.uniform(1, 9) * (draw.random() < 0.1),
    ),
    "a code": leaky(lambda row, _: "abc"[row["a"]], a=lambda draw: draw.randrange(3)),
    "other units": leaky(lambda row, _: row["a"] * 60, a=lambda draw: draw.uniform(1, 90)),
    "a sum": leaky(
        lambda row, _: row["a"] + row["b"],
        a=lambda draw: draw.randrange(80),
        b=lambda draw: draw.randrange(400),
    ),
    "a product": leaky(
        lambda row, _: round(row["a"] * row["b"], 2),
        a=lambda draw: draw.randrange(1, 9),
        b=lambda draw: round(draw.uniform(1, 50), 2),
    ),
}


@pytest.mark.parametrize("rows", LEAKS.values(), ids=LEAKS)
def test_init_leaves_out_what_gives_the_label_away_and_a_run_names_it(tmp_path, rows, caplog):
    path = write_csv(tmp_path / "e.csv", rows)
    text = commented_config(path, "y")
    config = yaml.safe_load(text)
    leaks = [name for name in "ab" if name in rows[0]]
    assert config["features"]["columns"] == dict.fromkeys(leaks, "ignore") | {"x": "number"}
    assert "put back `" in text and "gives the label away" in caplog.text
    summary = run(path, learners=["tree_boost"], task=config.get("task", "classification")).summary
    assert sorted(summary["leaks"][0]["columns"]) == leaks
    assert "'a'" in judge(summary).sentence


def test_a_column_that_fills_as_time_passes_is_no_leak_of_a_rare_class(tmp_path):
    draw = random.Random(3)
    rows = [
        {"rate": draw.random() if n > 800 else "", "row": n, "y": int(draw.random() < 0.03)}
        for n in range(25_000)
    ]
    assert run(write_csv(tmp_path / "e.csv", rows)).summary["leaks"] == []


def test_init_keeps_a_column_that_is_only_a_very_good_one(tmp_path):
    path = write_csv(tmp_path / "e.csv", payments(x=lambda _, draw: draw.random()))
    assert "amount: number  # 'amount' tells the label by itself" in commented_config(path, "y")


LABELLED = "adult.csv elec.csv mushroom.csv phishing.csv segment.csv sms.csv votes.csv weather.csv"
LABELLED += " cards.csv.gz chessboard.csv.gz clicks.csv.gz covtype.csv.gz sea.csv.gz taxis.csv.gz"
LABELLED += " shop_random.csv.gz shop_thompson.csv.gz"


@pytest.mark.parametrize("name", LABELLED.split())
def test_nothing_that_init_writes_draws_a_warning(data, tmp_path, name, caplog):
    (tmp_path / "job.yaml").write_text(commented_config(data / name, "label"))
    summary = streamlearn.run(tmp_path / "job.yaml")
    assert [r.getMessage() for r in caplog.records if r.levelno >= logging.WARNING] == []
    assert summary["rejected"] == 0


def test_a_run_that_rejects_over_a_tenth_fails_and_says_where_they_are(tmp_path):
    rows = payments(100)
    for row in rows[60::2]:
        row["amount"] = f"about {row['amount']}"
    write_csv(tmp_path / "e.csv", rows)
    features = "features.columns.amount=number"
    done = cli("run", "e.csv", "--label", "y", "--set", features, cwd=tmp_path)
    assert done.returncode == 1 and "20 of 100 records were rejected" in done.stderr
    kept = tmp_path / "streamlearn.rejected"
    assert kept.name in done.stderr and kept.read_text().count('"raw":"about') == 20
