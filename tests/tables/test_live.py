"""Tables that change while a run serves requests, and is killed."""

import pytest

from tests.support import read_jsonl, wait_for, write_config
from tests.web.helpers import connect, samples

DENY = {
    "rules": [{"name": "denied", "when": "deny_found", "then": "block"}],
    "otherwise": "allow",
}


def service(folder, table, source=None):
    return write_config(
        folder,
        source=source or {"type": "http"},
        id="id",
        http={"port": 0},
        state={"path": "state", "every": "1h"},
        tables={"deny": {"source": table, "key": "card"}},
        transforms=[{"type": "lookup", "table": "deny", "key": "card"}],
        decide=DENY,
        sinks={"predictions": {"type": "file", "path": "out.jsonl", "include": "deny_found"}},
    )


def decision(client, card, route="/predict", **fields):
    return client.post(route, json={"card": card, **fields}).json()["decision"]


def restarted(client, start, config):
    client.process.kill()
    client.process.wait()
    return connect(start("run", config))


def test_posted_rows_are_seen_at_once_and_outlast_kills(tmp_path, start):
    config = service(tmp_path, {"type": "http"})
    client = connect(start("run", config))
    given = [decision(client, "a", "/events", id=0, y=0)]
    mixed = client.post("/tables/deny", json=[{"card": "a"}, {"kard": "b"}, 7, {"card": "c"}])
    assert mixed.status_code == 422
    assert [answer.get("accepted") for answer in mixed.json()] == [True, None, None, True]
    assert client.post("/tables/other", json={"card": "a"}).status_code == 404
    given.append(decision(client, "a", "/events", id=1, y=1))
    assert client.post("/tables/deny", json={"card": "a", "__deleted": True}).json() == {
        "accepted": True
    }
    given.append(decision(client, "a", "/events", id=2, y=0))
    assert client.post("/tables/deny", json={"card": "d"}).status_code == 200
    before = client.post("/predict", json={"card": "d"}).json()
    for _ in range(2):
        client = restarted(client, start, config)
        assert [decision(client, card) for card in "acd"] == ["allow", "block", "block"]
        assert client.post("/predict", json={"card": "d"}).json() == before
    given.append(decision(client, "c", "/events", id=3, y=1))
    assert samples(client)["streamlearn_decision_total", "block"] == 1
    assert samples(client)["streamlearn_table", "rows", "deny"] == 2
    client.process.terminate()
    assert client.process.wait() == 0
    assert [each["decision"] for each in read_jsonl(tmp_path / "out.jsonl")] == given
    assert given == ["allow", "block", "allow", "block"]
    assert len(read_jsonl(next(tmp_path.rglob("rejected*")))) == 2


def test_rows_can_be_posted_beside_events_from_a_file(tmp_path, start):
    (tmp_path / "e.csv").write_text("id,card,y\n0,a,1\n")
    source = {"type": "file", "path": "e.csv", "follow": True}
    config = service(tmp_path, {"type": "http"}, source)
    client = connect(start("run", config))
    assert client.post("/tables/deny", json={"card": "a"}).status_code == 200
    assert decision(restarted(client, start, config), "a") == "block"


@pytest.mark.parametrize("follow", [False, True])
def test_a_replaced_file_takes_effect_and_a_replay_sees_the_old_one(tmp_path, start, follow):
    path, draft = tmp_path / "deny.csv", tmp_path / "draft"
    path.write_text("card\na\n")
    config = service(tmp_path, {"type": "file", "path": "deny.csv", "follow": follow})
    client = connect(start("run", config))
    assert decision(client, "a", "/events", id=0, y=1) == "block"
    with path.open("a") as file:
        file.write("b\n")
    wait_for(lambda: decision(client, "b") == "block")
    draft.write_text("card\nc\n")
    draft.replace(path)
    wait_for(lambda: decision(client, "c") == "block")
    assert decision(client, "a", "/events", id=1, y=0) == "allow"
    assert decision(client, "c", "/events", id=2, y=1) == "block"
    client.process.kill()
    client.process.wait()
    path.write_text("card\na\n")
    client = connect(start("run", config))
    assert [decision(client, card) for card in "ac"] == ["block", "allow"]
    # A replay of the first three under the new file would have counted otherwise.
    assert client.get("/view").json()["summary"]["decide"]["decisions"]["block"]["events"] == 2


def test_a_broken_replacement_leaves_the_rows_as_they_were(tmp_path, start):
    (tmp_path / "deny.csv").write_text("card,why\na,stolen\n")
    client = connect(start("run", service(tmp_path, {"type": "file", "path": "deny.csv"})))
    (tmp_path / "deny.csv").write_text("<html>Service unavailable</html>\n")
    wait_for(lambda: "keeps its rows" in client.process.log())
    assert decision(client, "a") == "block"
