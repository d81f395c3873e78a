"""The arguments that several commands share, and the logging that they ask for."""

import json
import logging
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from streamlearn.aliases import JsonObject
from streamlearn.runtime.logs import JsonFormatter, TextFormatter

ConfigFile = Annotated[Path, Argument(metavar="CONFIG", help="A YAML config.")]
DataFile = Annotated[
    Path, Argument(metavar="DATA", help="A CSV, JSON or Parquet file, a glob or a folder.")
]
Overrides = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a setting: a.b=value.")
]
Encoding = Annotated[str | None, Option(help="The data's text encoding, if it is not UTF-8.")]
Delimiter = Annotated[str | None, Option(help="CSV's separator, if it is an unusual one.")]
DataFormat = Annotated[str | None, Option("--format", help="If the extension does not say.")]
Quote = Annotated[str | None, Option(help="What encloses CSV's cells, or `none`.")]
Escape = Annotated[str | None, Option(help="The mark before a quote inside a CSV cell.")]
ColumnNames = Annotated[
    str | None, Option("--columns", help="For CSV with no header: the names, separated by commas.")
]
Partition = Annotated[int | None, Option(help="With per_partition: whose model.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
WithPlugins = Annotated[
    Path | None, Argument(metavar="[CONFIG]", help="Also load the plugins that this config lists.")
]


def file_options(columns: str | None, **options: str | None) -> JsonObject:
    """The options of a file source."""
    return {**options, "columns": columns and [name.strip() for name in columns.split(",")]}


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


class _ToStderr(logging.Handler):
    """Looks the stream up each time, since the progress bar replaces it while it is shown."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


def set_up_logs(as_json: bool = False, quiet: bool = False) -> None:
    handler = _ToStderr()
    handler.setFormatter(JsonFormatter() if as_json else TextFormatter())
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("streamlearn").setLevel(logging.WARNING if quiet else logging.INFO)
    # The clients log each retry. What matters of that reaches the user through our own messages.
    logging.getLogger("kafka").setLevel(logging.CRITICAL + 1)
