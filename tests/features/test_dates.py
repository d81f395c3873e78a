"""Dates as programs and databases print them, and as numbers."""

from datetime import UTC, datetime

import duckdb
import pytest

import streamlearn
from streamlearn.commands.starter_config import commented_config
from tests.support import events, run, write_csv

TEN = datetime(2024, 3, 1, 10, tzinfo=UTC).timestamp()
START = 1_700_000_000


def gaps(times, size=1000, **features):
    """The seconds from each time to the next, as a window measures them."""
    found = run(
        [{"time": time, "y": "a"} for time in times],
        time="time",
        features=features,
        transforms=[{"type": "window", "over": "90000d", "stats": "since_last", "name": "gap"}],
        extras={"include": "gap_since_last_90000d"},
        batch={"size": size},
    )
    assert not found.dead_letters, found.dead_letters
    return [p["fields"]["gap_since_last_90000d"] for p in found.predictions[1:]]


@pytest.mark.parametrize(
    "text",
    [
        "Fri Mar 01 2024 12:00:00 GMT+0200 (Eastern European Standard Time)",
        "Fri Mar 01 2024 05:00:00 GMT-0500",
        "Fri, 01 Mar 2024 10:00:00 GMT",
        "2024-03-01 12:00:00 UTC+02:00",
        "2024-03-01 15:30:00 GMT+5:30",
        "2024-03-01 07:00:00 UTC\u22123",
        "2024-03-01 12:00:00.000000001 +0200 EET m=+0.000123",
        "2024-03-01 14:00:00 +0400 +04",
        "2024-03-01T11:00+01:00[Europe/Paris]",
        "Fri Mar 01 11:00:00 CET 2024",
        "Fri Mar 01 12:00:00 GMT+02:00 2024",
        "Fri Mar  1 10:00:00 2024",
        "Fri Mar 1 12:00:00 2024 +0200",
        "Fri Mar  1 02:00:00 AM PST 2024",
        "Fri, 01 Mar 2024 11:00:00.000000000 CET +01:00",
        "2024-03-01 12:00:00+02",
        "2024-03-01 12:00:00.0000000 +02:00",
        "2024-03-01 10:00:00 UTC",
        "2024-03-01 10:00:00.000 Z",
        "2024-03-01 05:00:00.000 America/New_York",
        "2024-03-01 08:00:00 Etc/GMT+2",
        "2024-03-01 10:00:00,000",
        "01-MAR-24 12.00.00.000000 PM +02:00",
        "Mar  1 2024 10:00AM",
        "3/1/2024, 10:00:00\u202fAM",
        "[01/Mar/2024:12:00:00 +0200]",
        "/Date(1709287200000+0200)/",
        "\uff12\uff10\uff12\uff14-03-01 10:00",
    ],
)
def test_each_program_means_the_same_moment(text):
    assert gaps([START, text], date_order="mdy") == [pytest.approx(TEN - START, abs=1e-3)]


def test_duckdbs_times_with_a_zone():
    connection = duckdb.connect()
    connection.execute("set timezone = 'Asia/Kolkata'")
    [(text,)] = connection.execute(f"select to_timestamp({TEN})::varchar").fetchall()
    assert text.endswith("+05:30") and gaps([START, text]) == [TEN - START]


@pytest.mark.parametrize("zone", ["IST", "CST", "Mars/Olympus"])
def test_a_zone_that_could_be_several_or_none_is_refused(zone):
    rows = [{"time": time, "y": "a"} for time in (START, f"2024-03-01 10:00:00 {zone}")]
    [letter] = run(rows, time="time", label={"column": "y", "delay": "1h"}).dead_letters
    assert f"names the zone {zone}" in letter["reason"]


@pytest.mark.parametrize(
    ("times", "seconds"),
    [
        ([20250228, 20250301], 86400),
        (["20241231", "20250101.0"], 86400),
        ([202502282359, 202503010001], 120),
        (["20250228235959", "20250301000000.5"], 1.5),
        ([20250228235959000, 20250301000000000], 1),
    ],
)
def test_the_digits_of_a_date_are_a_date(times, seconds):
    assert gaps(times) == [pytest.approx(seconds, abs=0.01)]


@pytest.mark.parametrize("size", [1, 1000])
def test_a_count_of_seconds_stays_one_as_it_passes_such_digits(size):
    assert gaps([0, 20250000, 20250301, 20250400], size) == [20250000, 301, 99]


def test_it_stays_one_after_a_restart(tmp_path):
    rows = [{"time": time, "y": "a"} for time in (20250000, 20250301, 20250400)]
    config = {"time": "time", "label": {"column": "y", "delay": "1h"}, "state": tmp_path / "state"}
    for count in (1, 3):
        summary = run(write_csv(tmp_path / "t.csv", rows[:count]), **config).summary
    assert (summary["predicted"], summary["learned"]) == (3, 0)


@pytest.mark.parametrize(
    ("times", "format", "seconds"),
    [
        ([45352, 45352.5], "excel", 43200),
        ([19783, 19784], "unix_days", 86400),
        ([2460370.5, 2460371], "julian", 43200),
        ([638448840000000000, 638448840600000000], "dotnet_ticks", 60),
        ([133537608000000000, 133537608600000000], "filetime", 60),
        ([14102123, 14102200], "%y%m%d%H", 3600),
        ([2025022823, 2025030100], "%Y%m%d%H", 3600),
        ([202412, 202501], "%Y%m", 31 * 86400),
    ],
)
def test_other_kinds_of_date_stop_the_run_and_are_read_by_a_setting(times, format, seconds):
    assert gaps(times, date_formats={"time": format}) == [pytest.approx(seconds, abs=0.01)]
    with pytest.raises(streamlearn.ConfigError, match=f'`"{format}"`.*date_formats'):
        gaps(times)


def test_an_expression_does_not_guess_either():
    rows = [{"booked": 45352.5, "amount": 45352.5, "y": "a"}]
    derive = {"type": "derive", "columns": {"double": "2 * amount"}}
    assert run(rows, transforms=[derive]).predictions
    with pytest.raises(streamlearn.ConfigError, match="date_formats"):
        run(rows, transforms=[derive | {"columns": {"hour": "hour(booked)"}}])


@pytest.mark.parametrize(
    ("times", "setting"),
    [
        ([45352 + n / 4 for n in range(60)], "time: excel"),
        ([45352 + 3600 * n for n in range(60)], "time: unix"),
        ([f"{1 + n // 200:02}/03/2025 10:{n % 60:02}" for n in range(3000)], 'date_order: "dmy"'),
    ],
)
def test_init_says_how_the_dates_are_written(tmp_path, times, setting):
    rows = [row | {"time": time} for row, time in zip(events(len(times)), times, strict=True)]
    text = commented_config(write_csv(tmp_path / "e.csv", rows), "y")
    (tmp_path / "job.yaml").write_text(text)
    assert setting in text and streamlearn.run(tmp_path / "job.yaml")["predicted"] == len(rows)


@pytest.mark.parametrize("format", ["lotus", "%Q", "%Y%Y"])
def test_a_format_that_there_is_not_is_refused(format):
    with pytest.raises(streamlearn.ConfigError, match="date_formats"):
        gaps([1, 2], date_formats={"time": format})
