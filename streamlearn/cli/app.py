"""The commands and their arguments."""

import enum
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from streamlearn import __version__
from streamlearn.aliases import JsonObject
from streamlearn.cli import saved
from streamlearn.cli.arguments import (
    AsJson,
    ColumnNames,
    ConfigFile,
    DataFile,
    DataFormat,
    Delimiter,
    Encoding,
    Escape,
    Overrides,
    Quote,
    WithPlugins,
    file_options,
    print_json,
)
from streamlearn.contracts.errors import ConfigError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


class TaskName(enum.StrEnum):
    classification = "classification"
    regression = "regression"


class LogFormat(enum.StrEnum):
    text = "text"
    json = "json"


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"streamlearn {__version__}")
        raise typer.Exit


@app.callback()
def _common(
    version: Annotated[
        bool, Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Online learning on Kafka and files: predict each event, then learn from its label."""
    from streamlearn.cli.arguments import set_up_logs

    set_up_logs()


TaskOption = Annotated[
    TaskName | None, Option(help="With a data file: what the label is. By default, as it looks.")
]


@app.command()
def run(
    context: typer.Context,
    target: Annotated[
        Path, Argument(metavar="CONFIG|DATA", help="A config, or data with --label.")
    ],
    label: Annotated[str | None, Option(help="With a data file: the column to learn.")] = None,
    task: TaskOption = None,
    overrides: Overrides = None,
    summary: Annotated[Path | None, Option(help="Write the summary as JSON; - is stdout.")] = None,
    report: Annotated[Path | None, Option(help="Write the charts as one HTML page.")] = None,
    fresh: Annotated[bool, Option("--fresh", help="Set the saved state aside first.")] = False,
    from_state: Annotated[
        str | None,
        Option(metavar="PATH", help="With no checkpoint yet, start from this state's models."),
    ] = None,
    encoding: Encoding = None,
    delimiter: Delimiter = None,
    format: DataFormat = None,
    quote: Quote = None,
    escape: Escape = None,
    columns: ColumnNames = None,
    log_format: Annotated[
        LogFormat, Option(envvar="STREAMLEARN_LOG_FORMAT", help="Log as text, or as JSON lines.")
    ] = LogFormat.text,
    quiet: Annotated[bool, Option("--quiet", "-q", help="Show only warnings and errors.")] = False,
) -> None:
    """Run a pipeline, or try the built-in learners on a data file."""
    from streamlearn.cli.compilation import on_both_cores

    # Ahead of the slow imports, which on a first run a second process shares.
    compilation = context.with_resource(on_both_cores())

    from streamlearn.cli.arguments import set_up_logs
    from streamlearn.cli.terminal_run import run_in_terminal
    from streamlearn.config.loader import load

    set_up_logs(as_json=log_format is LogFormat.json, quiet=quiet)
    reading = file_options(
        encoding=encoding,
        delimiter=delimiter,
        format=format,
        quote=quote,
        escape=escape,
        columns=columns,
    )
    is_config = target.suffix.lower() in (".yaml", ".yml")
    if is_config and (label or task or any(reading.values())):
        raise ConfigError("With a config, use --set: for example --set label.column=NAME.")
    is_data = {".csv", ".tsv", ".jsonl", ".parquet", ".avro", ".data"} & set(
        map(str.lower, target.suffixes)
    )
    if (is_data or target.is_dir()) and not (label or is_config):
        raise ConfigError(f"{target} is a data file, so say what to learn: --label COLUMN.")
    config: Path | JsonObject = target
    if label:
        from streamlearn.commands.starter_config import quick_config

        config = quick_config(target, label, task and task.value, **reading)
    deployment = load(config, overrides or ())
    is_plain = not quiet and log_format is LogFormat.text
    run_in_terminal(deployment, compilation, fresh, from_state, summary, report, is_plain, target)


@app.command()
def init(
    data: DataFile,
    label: Annotated[str, Option(help="The column to learn.")],
    task: TaskOption = None,
    delay: Annotated[
        str | None, Option(help="How late labels come: a time such as 7d, or a number of records.")
    ] = None,
    encoding: Encoding = None,
    delimiter: Delimiter = None,
    format: DataFormat = None,
    quote: Quote = None,
    escape: Escape = None,
    columns: ColumnNames = None,
    brokers: Annotated[str | None, Option(help="host:port, separated by commas.")] = None,
    registry: Annotated[str | None, Option(metavar="URL", help="The schema registry.")] = None,
    config: Annotated[
        Path | None, Option(help="Take brokers, security and registry from this config's source.")
    ] = None,
) -> None:
    """Print a commented config for a data file, or with --brokers for the topic DATA."""
    from streamlearn.commands.starter_config import commented_config
    from streamlearn.commands.validate import connection_options
    from streamlearn.config.loader import load

    reading = file_options(
        encoding=encoding,
        delimiter=delimiter,
        format=format,
        quote=quote,
        escape=escape,
        columns=columns,
    )
    reading |= connection_options(load(config)) if config else {}
    reading |= {"brokers": brokers} if brokers else {}
    if registry and "brokers" not in reading:
        raise ConfigError("--registry is for a topic, so give --brokers too.")
    reading |= {"registry": {"url": registry}} if registry else {}
    text = commented_config(data, label, delay, task and task.value, **reading)
    sys.stdout.buffer.write(text.encode())


@app.command()
def validate(
    config: ConfigFile,
    overrides: Overrides = None,
    sample: Annotated[
        bool, Option("--sample", help="Also try it on the source's first records.")
    ] = False,
) -> None:
    """Check a config. Without --sample, it connects to nothing."""
    from streamlearn.commands.validate import (
        check_needed_fields,
        check_sample,
        check_tables,
        kafka_needs,
    )
    from streamlearn.config.loader import load

    deployment = load(config, overrides or ())
    check_needed_fields(deployment)
    check_tables(deployment)
    notes = [*deployment.notes, check_sample(deployment)] if sample else deployment.notes
    learners = ", ".join(learner.name for learner in deployment.learners)
    guarantee = deployment.guarantee if deployment.settings.state else "none, without `state`"
    print(f"{config} is valid. Learners: {learners}. Guarantee: {guarantee}.")
    for note in (*notes, *(kafka_needs(deployment) if deployment.source else ())):
        print(note)


@app.command()
def evaluate(
    config: ConfigFile,
    holdout: Annotated[float, Option(min=0, max=1, help="The share of rows to test on.")] = 0.2,
    epochs: Annotated[int, Option(min=1, help="Passes over the training rows.")] = 1,
    target_accuracy: Annotated[
        float | None, Option(min=0, max=1, help="Stop early at this training accuracy.")
    ] = None,
    limit: Annotated[int | None, Option(min=1, help="Use only the first N records.")] = None,
    seed: Annotated[int, Option(min=0, help="Seeds the shuffles.")] = 0,
    repeats: Annotated[int, Option(min=1, help="How many splits to try.")] = 1,
    shuffle: Annotated[bool, Option(help="Otherwise, test on the last rows.")] = True,
    drop_missing: Annotated[bool, Option("--drop-missing", help="Drop incomplete rows.")] = False,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Measure train and test accuracy on a shuffled holdout."""
    from streamlearn.cli.tables import show_holdout
    from streamlearn.commands import evaluate as method
    from streamlearn.config.loader import load
    from streamlearn.runtime import logs

    protocol = method.Protocol(
        holdout, epochs, target_accuracy, limit, seed, repeats, shuffle, drop_missing
    )
    with logs.Limited():
        result = method.evaluate(load(config, overrides or ()), protocol)
    (print_json if as_json else show_holdout)(result)


for command in (saved.predict, saved.inspect, saved.checkpoints, saved.rollback, saved.export):
    app.command()(command)


@app.command()
def replay(
    data: DataFile,
    to: Annotated[str, Option(metavar="TOPIC", help="The topic to feed.")],
    brokers: Annotated[str | None, Option(help="host:port, separated by commas.")] = None,
    rate: Annotated[float | None, Option(min=0.001, help="Records per second.")] = None,
    key: Annotated[str | None, Option(help="The field to use as each message's key.")] = None,
    create: Annotated[
        int | None, Option(min=1, metavar="N", help="Create a missing topic, with N partitions.")
    ] = None,
    config: Annotated[
        Path | None, Option(help="Take brokers, client and security from this config's source.")
    ] = None,
    encoding: Encoding = None,
    delimiter: Delimiter = None,
    format: DataFormat = None,
    quote: Quote = None,
    escape: Escape = None,
    columns: ColumnNames = None,
) -> None:
    """Feed a file to a Kafka topic, as JSON."""
    from streamlearn.commands.replay import connection_for, replay_file

    reading = file_options(
        encoding=encoding,
        delimiter=delimiter,
        format=format,
        quote=quote,
        escape=escape,
        columns=columns,
    )
    replay_file(data, to, connection_for(brokers, config), rate, key, create, **reading)


@app.command()
def plugins(config: WithPlugins = None) -> None:
    """List the learners, transforms, sources, sinks and formats, with their options."""
    from streamlearn.cli.tables import show_plugins
    from streamlearn.config.loader import registry_of

    show_plugins(registry_of(config))


@app.command()
def schema(config: WithPlugins = None) -> None:
    """Print the config's JSON Schema, for editors."""
    from streamlearn.config.catalogue import config_schema
    from streamlearn.config.loader import registry_of

    print_json(config_schema(registry_of(config)))


@app.command("compile")
def compile_kernels() -> None:
    """Compile the fast paths now, so that no run has to. For building images."""
    from streamlearn.cli.terminal_run import compile_in_terminal

    compile_in_terminal()


@app.command("new-plugin")
def new_plugin(
    name: Annotated[str, Argument(help="Its name in a config.")],
    kind: Annotated[
        Literal["learner", "transform", "source", "sink"], Option(help="What it is.")
    ] = "learner",
) -> None:
    """Write an installable plugin, with a config and tests."""
    from streamlearn.commands.new_plugin import write_plugin

    folder = write_plugin(name, Path(), kind)
    print(f"Wrote {folder}/. Next:\n  cd {folder}")
    print("  pip install -e '.[test]'\n  pytest\n  streamlearn run config.yaml")
