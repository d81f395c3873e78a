"""Checks the tables against the transforms that use them, and finds the columns that they need."""

import re
from collections.abc import Iterable, Mapping

from streamlearn.config.coherence import Trials
from streamlearn.config.deployment import Factory, TableConfig
from streamlearn.config.document import Document, Place
from streamlearn.config.settings import Settings
from streamlearn.contracts.source import HostedSource, Source
from streamlearn.contracts.table import TableUse
from streamlearn.text.folding import fold
from streamlearn.text.wording import suggest


class TableUses:
    def __init__(self, settings: Settings, document: Document) -> None:
        self._settings = settings
        self._document = document
        self.configs: dict[str, TableConfig] = {}
        for name, table in settings.tables.items():
            if not re.fullmatch(r"\w+", name):
                document.complain(("tables", name), "a name may hold letters, digits and `_`.")
            required = dict.fromkeys(table.key, document.name_of(("tables", name, "key")))
            if table.time:
                required[table.time] = document.name_of(("tables", name, "time"))
            self.configs[name] = TableConfig(name, table, required)

    def add(self, place: Place, use: TableUse) -> None:
        complain = self._document.complain
        if (config := self.configs.get(use.name)) is None:
            hint = suggest(use.name, self.configs) or "Describe it under `tables`."
            complain((*place, "table"), f"there is no table {use.name!r}. {hint}")
            return
        if len(use.key) != len(config.settings.key):
            complain(
                (*place, "key"),
                f"should name the event's field for each of the table's: "
                f"{', '.join(config.settings.key)}.",
            )
        if use.needs_time and config.settings.time is None:
            complain(place, f"needs tables.{use.name}.time, to tell how old a row is.")
        config.uses.append(use)
        for column, where in use.columns.items():
            config.spellings.setdefault(fold(column), column)
            setting = self._document.name_of(place)
            config.required.setdefault(column, f"{setting}, {where}" if where else setting)

    def makes(self, name: str, setting: str | None) -> bool:
        """Whether a lookup of all columns may make it. With a `setting`, the table must have it."""
        lookups = [
            (use.prefix, config)
            for config in self.configs.values()
            for use in config.uses
            if use.takes_all and use.prefix and name.startswith(f"{use.prefix}_")
        ]
        if not lookups:
            return False
        prefix, config = max(lookups, key=lambda lookup: len(lookup[0]))
        column = name.removeprefix(f"{prefix}_")
        config.spellings.setdefault(fold(column), column)
        if setting:
            config.required.setdefault(column, setting)
        return True

    def note_names(self, names: Iterable[str]) -> None:
        for name in names:
            self.makes(name, None)

    def connect(
        self, sources: Mapping[str, Factory[Source] | None], trials: Trials, needs_sources: bool
    ) -> None:
        settings = self._settings
        complain = self._document.complain
        events = trials.get(("source",))
        for name, config in self.configs.items():
            place: Place = ("tables", name)
            if not config.uses:
                complain(
                    place, f"nothing uses it. Add a `lookup` or a `window` with `table: {name}`."
                )
            if config.settings.time and settings.time is None and events and not events.has_times:
                complain((*place, "time"), "needs a top-level `time` field, to compare with.")
            config.source = sources[name]
            if config.source is None:
                if needs_sources and config.settings.source is None:
                    complain((*place, "source"), "this key is required.")
                continue
            source = HostedSource(trials[(*place, "source")])
            config.is_posted = source.only_takes_posts
            config.is_snapshot = source.is_snapshot
            if config.is_posted and needs_sources and (problem := self._why_no_posts()):
                complain((*place, "source"), problem)

    def _why_no_posts(self) -> str | None:
        settings = self._settings
        if settings.http is None:
            return "posted rows need a server. Add `http: {port: 8080}`."
        if settings.state is None:
            return "posted rows are kept only in the state. Add `state: {path: state}`."
        if settings.scale != "single":
            return "posted rows need `scale: single`. For several workers, use a topic."
        return None
