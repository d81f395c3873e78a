import re

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.support import wait_for


def append(path, rows):
    with path.open("a") as file:
        file.writelines(",".join(map(str, row.values())) + "\n" for row in rows)


def samples(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def wait_until_learned(client, count):
    wait_for(lambda: samples(client)["streamlearn_learned_total",] == count)


def connect(process):
    """A client of the process's server, once that is ready."""
    address = wait_for(lambda: re.search(r"http://\S+", process.log()))[0]
    client = httpx.Client(base_url=address, trust_env=False, timeout=60)
    wait_for(lambda: client.get("/ready").status_code == 200)
    client.process = process
    return client


def lines(page):
    """What the chart of errors was given to draw, by name."""
    page.wait_for_selector("#curves .scatterlayer")
    traces = page.locator("#curves").evaluate("c => c.data.map(({name, x, y}) => ({name, x, y}))")
    return {trace["name"]: trace for trace in traces}


def tile(page, name):
    return page.locator(".tile", has_text=name).locator("b")


def row(page, table, name):
    return page.locator(f"#{table} tbody tr").filter(has=page.get_by_text(name, exact=True))
