"""The `lookup` transform."""

from collections.abc import Mapping

import numpy as np

from streamlearn import Array, BatchTransform, Derived, Events, Series, State, TableUse


class Lookup(BatchTransform):
    """Adds the columns of an event's row in a table, and a flag for whether it has one.

    Parameters
    ----------
    table
        One of `tables`.
    key
        The event's field or fields that match the table's `key`.
    columns
        The table's columns to add, as `<table>_<column>`. By default, all but its key and its time.
    name
        Replaces `<table>` in the columns' names, and in `<table>_found`.

    Examples
    --------
    >>> list(Lookup("merchants", key="merchant", columns=["category"]).gives)
    ['merchants_category', 'merchants_found']
    """

    learns_from_labels = False

    def __init__(
        self,
        table: str,
        key: str | list[str],
        columns: str | list[str] | None = None,
        name: str | None = None,
    ) -> None:
        self._table = table
        self._key = [key] if isinstance(key, str) else key
        self._listed = [columns] if isinstance(columns, str) else columns
        self._prefix = name or table
        if "found" in (self._listed or ()):
            raise ValueError("`columns`: 'found' is the name of the flag. Rename that column")
        self.reads = dict.fromkeys(self._key, "in `key`")
        needed = dict.fromkeys(self._listed or (), "in `columns`")
        self.uses_table = TableUse(table, self._key, needed, self._prefix, self._listed is None)
        self._lookups = self._hits = 0
        self._unmatched: tuple[str, str | None] | None = None
        """While nothing has matched: a key of the events, and one of the table."""
        self.on_table_columns({})

    def on_table_columns(self, columns: Mapping[str, Derived]) -> None:
        known = {name.lower(): derived for name, derived in columns.items()}
        names = (
            [name for name in columns if name != "found"] if self._listed is None else self._listed
        )
        self._columns = {f"{self._prefix}_{name}": name for name in names}
        whose = f"this {' and '.join(self._key)} in {self._table}"
        unknown = Derived("category", is_feature=False)
        self.gives = {
            made: known.get(name.lower(), unknown)._replace(meaning=f"the {name} of {whose}")
            for made, name in self._columns.items()
        } | {f"{self._prefix}_found": Derived("flag", f"whether there is a row for {whose}")}

    def run(self, events: Events) -> dict[str, Series]:
        return self._look_up(events, is_counted=True)

    def peek(self, events: Events) -> dict[str, Series]:
        return self._look_up(events, is_counted=False)

    def _look_up(self, events: Events, is_counted: bool) -> dict[str, Series]:
        assert events.table
        key = list(map(events.column, self._key))
        matches = events.table.look_up(key)
        if is_counted:
            self._lookups += int(np.count_nonzero(events.predict))
            self._hits += int(np.count_nonzero(matches.is_found))
            if not self._hits and (example := _first_key(key, events.predict)):
                self._unmatched = example, matches.example_key
        made = {made: matches.column(name) for made, name in self._columns.items()}
        return made | {f"{self._prefix}_found": Series.of_flags(matches.is_found)}

    def counts(self) -> dict[str, float]:
        share = {"hit_share": self._hits / self._lookups} if self._lookups else {}
        return {"lookups": self._lookups, "hits": self._hits, **share}

    def problem(self) -> str | None:
        if self._hits or not self._unmatched:
            return None
        of_event, of_table = self._unmatched
        rows = f"one of its keys is {of_table!r}" if of_table else "it has no rows yet"
        return (
            f"No event has found a row in the table {self._table}, of {self._lookups:,} so far. "
            f"An event's {' and '.join(self._key)} is like {of_event!r}, and {rows}."
        )

    def get_state(self) -> State:
        return {"lookups": self._lookups, "hits": self._hits}

    def set_state(self, state: State) -> None:
        self._lookups, self._hits = state["lookups"], state["hits"]


def _first_key(key: list[Series], is_event: Array) -> str | None:
    coded = [part.coded() for part in key]
    rows = np.flatnonzero(np.logical_and.reduce([is_event, *(index >= 0 for _, index in coded)]))
    return ", ".join(texts[index[rows[0]]][:60] for texts, index in coded) if rows.size else None
