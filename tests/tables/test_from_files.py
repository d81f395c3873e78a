"""Tables that are files, beside events from files or from Python."""

import json
import logging
import os

import numpy as np
import pytest

import streamlearn
from streamlearn import ConfigError, Session
from streamlearn.testing import MemorySink, MemorySource
from tests.support import ROLES, cli, comparable, run, write_config, write_csv, write_jsonl
from tests.tables import streams
from tests.tables.streams import COLUMNS, HOUR, START, TABLES, TRANSFORMS, assert_agrees

LOOKUP = {"type": "lookup", "table": "shops", "key": "shop"}


def in_files(frames, folder):
    for name, frame in frames.items():
        frame.to_csv(folder / f"{name}.csv", index=False)
    tables = {
        name: table | {"source": {"type": "file", "path": str(folder / f"{name}.csv")}}
        for name, table in TABLES.items()
    }
    return {"id": "id", "time": "time", "tables": tables, "transforms": TRANSFORMS}


def shops(path, **table):
    return {"shops": {"source": {"type": "file", "path": str(path)}, "key": "name"} | table}


def looked_up(session, records, name="shops_size"):
    return [prediction["fields"].get(name) for prediction in session.predict(records)]


def session_of(tables, *transforms, include=("shops_size",), **config):
    sinks = {"predictions": {"include": list(include)}}
    config = {"label": "y", "learners": ["winnow"], "sinks": sinks} | config
    return Session(config | {"tables": tables, "transforms": list(transforms or [LOOKUP])})


def test_lookups_and_windows_agree_with_pandas_at_any_batch_size(frames, expected, tmp_path):
    config = in_files(frames, tmp_path) | {"extras": {"include": COLUMNS}, "learners": ["linear"]}
    runs = [run(tmp_path / "events.csv", batch={"size": size}, **config) for size in (1, 37, 65536)]
    assert_agrees(runs[0].predictions, expected)
    assert runs[0].predictions == runs[1].predictions == runs[2].predictions
    summary = runs[2].summary
    assert summary["read"] == summary["predicted"] == 600
    assert summary["tables"]["merchants"]["rows"] == 30
    assert summary["transforms"][0]["hit_share"] == expected["merchants_found"].mean()
    assert summary["transforms"] == runs[0].summary["transforms"]


def test_a_run_that_fails_again_and_again_gives_the_same(frames, expected, tmp_path):
    events = streams.dicts(frames["events"])
    for place in (550, 400, 233, 30):
        events.insert(place, KeyboardInterrupt())
    source, sinks = MemorySource(events), {role: MemorySink() for role in ROLES}
    config = in_files(frames, tmp_path) | {"state": {"path": tmp_path / "state", "every": "0"}}
    for _ in range(4):
        with pytest.raises(KeyboardInterrupt):
            run(source, keep=sinks, extras={"include": COLUMNS}, batch={"size": 50}, **config)
    done = run(source, keep=sinks, extras={"include": COLUMNS}, **config)
    assert_agrees(done.predictions, expected)
    assert done.summary["tables"]["merchants"]["read"] == 30


def test_a_long_table_is_read_in_step_and_in_any_order(tmp_path):
    draw = np.random.default_rng(0)
    rows = [{"name": f"s{n % 5}", "at": START + 60 * n, "size": n + 0.5} for n in range(60_000)]
    path = write_csv(tmp_path / "shops.csv", [rows[n] for n in draw.permutation(len(rows))])
    minutes = np.sort(draw.integers(30_000, 50_000, 3000)).tolist()
    events = [{"shop": "s0", "time": START + 60 * minute, "y": 1} for minute in minutes]
    config = {"time": "time", "tables": shops(path, time="at", keep="1h"), "transforms": [LOOKUP]}
    done = run(events, extras={"include": "shops_size"}, batch={"size": 700}, **config)
    sizes = [prediction["fields"]["shops_size"] for prediction in done.predictions]
    assert sizes == [minute - minute % 5 + 0.5 for minute in minutes]
    assert done.summary["tables"]["shops"]["read"] == minutes[-1] + 1


def test_old_versions_go_and_a_late_event_never_sees_a_later_row():
    session = session_of({"shops": {"key": "name", "time": "at", "keep": "2h"}}, time="time")
    sizes = []
    for hour in range(60):
        at = START + hour * HOUR
        session.push_rows("shops", [{"name": n, "at": at, "size": hour + 0.5} for n in range(1000)])
        session.push({"shop": 1, "time": at})
        sizes.append(session._pipeline.get_state().tables["shops"].rows.size)
    assert max(sizes) < 12 * sizes[0]
    asked = [{"shop": 7, "time": START + hour * HOUR + 1} for hour in (70, 58, 57, 56, 3)]
    assert looked_up(session, [*asked, {"shop": 7}]) == [59.5, 58.5, 57.5, None, None, 59.5]


def test_updates_deletions_and_keys_that_match_as_ids_do():
    session = session_of({"shops": {"key": "name"}})
    rows = [{"name": 12, "size": 1.5}, {"name": "007", "size": 2}, {"name": 2**60 + 1, "size": 3}]
    session.push_rows("shops", [*rows, {"name": "12.0", "size": 4}, {"name": "x", "size": 5}])
    session.push_rows("shops", {"name": "x", "__deleted": True})
    keys = ["12", "007", 7, 2**60 + 1, 2**60, "x", None]
    assert looked_up(session, [{"shop": key, "a": 1} for key in keys]) == [
        4,
        2,
        None,
        3,
        *[None] * 3,
    ]
    counts = session.summary()["tables"]["shops"]
    assert (counts["rows"], counts["read"], counts["repeated"]) == (3, 6, 1)


def test_many_updates_of_a_few_keys_take_no_more_memory():
    session = session_of({"shops": {"key": "name"}})
    for turn in range(30):
        session.push_rows("shops", [{"name": n % 50, "size": turn + 0.5} for n in range(3000)])
    assert session._pipeline.get_state().tables["shops"].rows.size < 400_000
    assert looked_up(session, [{"shop": 49}]) == [29.5]


def test_a_key_of_two_fields_and_two_lookups_of_one_table():
    transforms = [
        {"type": "lookup", "table": "shops", "key": ["country", side], "name": side}
        for side in ("payer", "payee")
    ]
    include = ["payer_size", "payee_size"]
    session = session_of({"shops": {"key": ["land", "name"]}}, *transforms, include=include)
    pairs = [("de", "a"), ("de", "b"), ("a", "de")]
    session.push_rows(
        "shops", [{"land": a, "name": b, "size": n + 0.5} for n, (a, b) in enumerate(pairs)]
    )
    [prediction] = session.predict({"country": "de", "payer": "b", "payee": "a"})
    assert prediction["fields"] == {"payer_size": 1.5, "payee_size": 0.5}


@pytest.mark.parametrize(
    "text",
    [
        "name,size\na,1234.5\nb,2\n",
        "\ufeffShops, as of March\r\n\r\nNAME;Size\r\na;1.234,5\r\n\r\nb;2,00\r\n",
        "size\tname\n1234.5\ta\n2\tb",
    ],
)
def test_a_file_as_users_save_it(tmp_path, text):
    (tmp_path / "shops.csv").write_text(text, newline="")
    session = session_of(shops(tmp_path / "shops.csv"))
    assert looked_up(session, [{"shop": "a"}, {"shop": "b"}]) == [1234.5, 2]


def test_bad_rows_are_dead_letters_and_cost_no_other(tmp_path):
    rows = [{"name": f"s{n}", "at": START, "size": n + 0.5} for n in range(60)]
    rows[3]["name"], rows[4]["at"], rows[5]["size"], rows[6]["at"] = "", "soon", "big", ""
    path = write_csv(tmp_path / "shops.csv", rows)
    path.write_text(path.read_text() + "a,b,c,d\n")
    events = [{"shop": f"s{n}", "time": START + 1, "y": n % 2} for n in range(60)]
    done = run(events, time="time", tables=shops(path, time="at"), transforms=[LOOKUP])
    reasons = {
        letter["position"].rpartition(":")[2]: letter["reason"] for letter in done.dead_letters
    }
    assert sorted(reasons) == ["5", "6", "62", "7", "8"]
    assert "no key" in reasons["5"] and "'soon'" in reasons["6"] and "'big'" in reasons["7"]
    assert done.summary["transforms"][0]["hits"] == 56
    assert (done.summary["rejected"], done.summary["tables"]["shops"]["rejected"]) == (0, 5)


def test_with_no_hits_the_log_shows_a_key_from_each_side(tmp_path, caplog):
    path = write_csv(tmp_path / "shops.csv", [{"name": "SHOP-1", "size": 1}])
    with caplog.at_level(logging.WARNING, "streamlearn"):
        run(
            [{"shop": "shop_1", "y": n % 2} for n in range(40)],
            tables=shops(path),
            transforms=[LOOKUP],
        )
    assert "is like 'shop_1', and one of its keys is 'SHOP-1'" in caplog.text


def test_a_file_that_is_replaced_between_runs(tmp_path):
    path = tmp_path / "shops.csv"
    config = {"tables": shops(path), "transforms": [LOOKUP], "state": tmp_path / "state"}
    sinks, events = {role: MemorySink() for role in ROLES}, []
    for text in ("name,size\na,1.5\nb,2\n", None, "name,size\na,3.5\n", "nome,size\na,9\n"):
        path.write_text(text or path.read_text())
        os.utime(path, (len(events), len(events)))
        events += [{"shop": "a", "y": 1}, {"shop": "b", "y": 0}]
        done = run(
            events,
            keep=sinks,
            extras={"include": "shops_size"},
            **config | {"state": str(tmp_path / "state")},
        )
    sizes = [prediction["fields"]["shops_size"] for prediction in done.predictions]
    assert sizes == [1.5, 2, 1.5, 2, 3.5, None, 3.5, None]
    assert done.summary["tables"]["shops"]["read"] == 3


def test_a_lookup_or_a_column_that_is_added_at_a_restart(tmp_path):
    path = write_csv(tmp_path / "shops.csv", [{"name": "a", "size": 1.5, "age": 7}])
    sinks, events = {role: MemorySink() for role in ROLES}, []
    for columns in (["size"], ["size", "age"]):
        events.append({"shop": "a", "y": len(events)})
        config = {"tables": shops(path), "transforms": [LOOKUP | {"columns": columns}]}
        done = run(
            events,
            keep=sinks,
            extras={"include": "shops_age"},
            state=str(tmp_path / "state"),
            **config,
        )
    assert [prediction["fields"]["shops_age"] for prediction in done.predictions] == [None, 7]


def test_the_model_learns_from_what_it_looks_up_and_so_does_its_export(tmp_path):
    rows = [{"name": f"s{n}", "kind": "ab"[n % 2], "owner": f"secret{n}"} for n in range(3000)]
    lookup = LOOKUP | {"columns": "kind"}
    session = session_of(
        {"shops": {"key": "name"}}, lookup, features={"columns": {"shop": "ignore"}}
    )
    session.push_rows("shops", rows)
    session.push([{"shop": f"s{n}", "y": n % 2} for n in range(100)])
    before = comparable(session._pipeline.get_state())
    asked = [{"shop": "s2000"}, {"shop": "s2001"}]
    assert [prediction["prediction"] for prediction in session.predict(asked)] == [0, 1]
    assert comparable(session._pipeline.get_state()) == before
    session.export(tmp_path / "shops.model")
    assert b"secret" not in (tmp_path / "shops.model").read_bytes()
    assert [
        each["prediction"] for each in streamlearn.load(tmp_path / "shops.model").predict(asked)
    ] == [0, 1]


def test_travel_speed_needs_only_yaml(tmp_path):
    (tmp_path / "merchants.csv").write_text(
        "id,lat,lon\nparis,48.8566,2.3522\nberlin,52.52,13.405\n"
    )
    (tmp_path / "payments.csv").write_text(
        "time,card,merchant,y\n2025-03-01 09:00,c,paris,0\n2025-03-01 09:30,c,berlin,1\n"
    )
    (tmp_path / "speed.yaml").write_text("""
source: {type: file, path: payments.csv}
time: time
label: y
tables:
  merchants: {source: {type: file, path: merchants.csv}, key: id}
transforms:
  - {type: lookup, table: merchants, key: merchant}
  - {type: window, key: card, of: merchants_lat, over: 1, stats: [last, since_last], name: lat}
  - {type: window, key: card, of: merchants_lon, over: 1, stats: last, name: lon}
  - type: derive
    columns:
      km: distance(merchants_lat, merchants_lon, lat_last_1, lon_last_1)
      speed: km / (lat_since_last_1 / 3600)
sinks: {predictions: {type: file, path: out.jsonl, include: speed}}
""")
    streamlearn.run(tmp_path / "speed.yaml")
    speeds = [json.loads(line)["fields"]["speed"] for line in (tmp_path / "out.jsonl").open()]
    assert speeds == [None, pytest.approx(2 * 877.5, abs=1)]


WRONG = """\
source: {type: file, path: events.csv}
label: {column: y, positive: 1}
tables:
  shops: {source: {type: file, path: shops.%s}, key: name}
transforms:
  - {type: lookup, table: shops, key: shop}
  - {type: derive, columns: {double: 2 * shops_size}}
decide:
  otherwise: allow
  rules:
    - {name: large, when: score * amount > 20, then: block}
"""


@pytest.mark.parametrize(
    ("right", "wrong", "line", "words"),
    [
        ("table: shops", "table: shop", 6, "Did you mean 'shops'?"),
        ("key: name", "key: nome", 4, "Did you mean 'name'?"),
        ("key: shop}", "key: shoop}", 6, "Did you mean 'shop'?"),
        ("key: shop}", "key: [shop, amount]}", 6, "for each of the table's"),
        ("key: shop}", "key: shop, columns: [size, sise]}", 6, "Did you mean 'size'?"),
        ("shops_size", "shops_sise", 7, "Did you mean 'size'?"),
        ("* amount", "* amont", 11, "Did you mean 'amount'?"),
        ("* amount", "* y", 11, "is the label"),
        ("> 20", "> > 20", 11, "invalid syntax"),
        ("then: block", "than: block", 11, "Did you mean 'then'?"),
        (", positive: 1", "", 11, "Set label.positive"),
        ("  otherwise: allow", "  hides_outcome: [block]", 8, "needs `otherwise`"),
        ("allow\n", "allow\n  hides_outcome: [blok]\n", 10, "Did you mean 'block'?"),
        ("allow\n", "allow\n  hides_outcome: block\n", 10, "labels that come later"),
        ("allow\n", "allow\n  let_through: 2\n", 10, "0.02 for 2%"),
    ],
)
@pytest.mark.parametrize("format", ["csv", "jsonl"])
def test_a_wrong_table_key_or_rule_gets_its_line(tmp_path, right, wrong, line, words, format):
    write_csv(tmp_path / "events.csv", [{"shop": "a", "amount": 1, "y": 1}])
    write = write_csv if format == "csv" else write_jsonl
    write(tmp_path / f"shops.{format}", [{"name": "a", "size": 1}])
    (tmp_path / "job.yaml").write_text((WRONG % format).replace(right, wrong))
    with pytest.raises(ConfigError) as raised:
        streamlearn.run(tmp_path / "job.yaml")
    assert f"job.yaml:{line}" in str(raised.value) and words in str(raised.value)


def test_validate_looks_at_the_tables_files(tmp_path):
    path = write_csv(tmp_path / "shops.csv", [{"nome": "a", "size": 1}])
    source = {"type": "file", "path": "later.csv"}
    done = cli(
        "validate", write_config(tmp_path, source=source, tables=shops(path), transforms=[LOOKUP])
    )
    assert done.returncode == 2 and "Did you mean 'nome'?" in done.stderr


def test_the_summary_says_that_a_table_has_been_emptied(tmp_path):
    rows = [{"name": "a", "size": 1}, {"name": "a", "__deleted": True}]
    tables = shops(write_jsonl(tmp_path / "shops.jsonl", rows))
    events = write_csv(tmp_path / "events.csv", [{"shop": "a", "y": 1}])
    source = {"type": "file", "path": str(events)}
    done = cli("run", write_config(tmp_path, source=source, tables=tables, transforms=[LOOKUP]))
    assert "Table shops: 0 rows, 2 read" in done.stdout + done.stderr
