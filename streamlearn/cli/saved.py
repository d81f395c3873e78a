"""The commands that work on a saved state."""

from pathlib import Path
from typing import Annotated

from typer import Option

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
    Partition,
    Quote,
    file_options,
    print_json,
)


def predict(
    config: ConfigFile,
    data: DataFile,
    output: Annotated[Path, Option("--output", "-o", help="Where to write.")] = Path("-"),
    partition: Partition = None,
    overrides: Overrides = None,
    encoding: Encoding = None,
    delimiter: Delimiter = None,
    format: DataFormat = None,
    quote: Quote = None,
    escape: Escape = None,
    columns: ColumnNames = None,
) -> None:
    """Score a file with the saved model, changing nothing."""
    from streamlearn.commands.saved_models import saved_pipeline, score_file
    from streamlearn.config.loader import load

    pipeline = saved_pipeline(load(config, overrides or ()), partition)
    reading = file_options(
        encoding=encoding,
        delimiter=delimiter,
        format=format,
        quote=quote,
        escape=escape,
        columns=columns,
    )
    score_file(pipeline, data, output, **reading)


def inspect(
    config: ConfigFile,
    top: Annotated[int, Option(min=0, help="Weights or rules for each learner.")] = 20,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Show the saved model as weights or rules, with its scores."""
    from streamlearn.cli.tables import show_inspection
    from streamlearn.commands.saved_models import inspection, saved_pipelines
    from streamlearn.config.loader import load

    pipelines = saved_pipelines(load(config, overrides or ()))
    if as_json:
        print_json(inspection(pipelines, top))
    else:
        show_inspection(pipelines, top)


def checkpoints(config: ConfigFile, overrides: Overrides = None, as_json: AsJson = False) -> None:
    """List the checkpoints, oldest first, each with its recent score."""
    from streamlearn.cli.tables import show_checkpoints
    from streamlearn.commands.rollback import list_checkpoints
    from streamlearn.config.loader import load

    listed = [
        checkpoint.as_json() for checkpoint in list_checkpoints(load(config, overrides or ()))
    ]
    (print_json if as_json else show_checkpoints)(listed)


def rollback(
    config: ConfigFile,
    to: Annotated[
        str, Option(metavar="ID|TIME", help="A checkpoint, or a time: UTC unless it has a zone.")
    ],
    partition: Annotated[int | None, Option(help="With per_partition: only this one.")] = None,
    overrides: Overrides = None,
) -> None:
    """Take back what was learned since a checkpoint. Positions and waiting events stay."""
    from streamlearn.commands.rollback import roll_back
    from streamlearn.config.loader import load

    pairs = roll_back(load(config, overrides or ()), to, partition)
    for target, newest in pairs:
        examples = newest.figures["learned"] - target.figures["learned"]
        print(
            f"Back to checkpoint {target.id}, from {target.as_json()['time'][:19]} UTC, which is "
            f"{examples:,} examples before checkpoint {newest.id}."
        )
    print("A run takes this up as it starts, or at its next checkpoint.")
    print("To undo it, roll back to the last checkpoint before it, which is kept for that.")


def export(
    config: ConfigFile,
    to: Annotated[Path, Option(metavar="FILE", help="Where to write.")],
    partition: Partition = None,
    overrides: Overrides = None,
) -> None:
    """Write the saved champion as one file, for `streamlearn.load`."""
    from streamlearn.commands.export import write_model
    from streamlearn.commands.saved_models import saved_pipeline
    from streamlearn.config.loader import deploy, document_of
    from streamlearn.config.own_files import check_targets

    document = document_of(config, overrides or ())
    deployment = deploy(document, connected=True)
    check_targets(deployment, to, config=config)
    pipeline = saved_pipeline(deployment, partition)
    champion = pipeline.snapshot().score.champion
    contents = write_model(pipeline, document, to)
    print(f"Wrote {champion}, as of {pipeline.counts.learned:,} examples, to {to}.")
    print("It holds:", *contents, sep="\n  - ")
