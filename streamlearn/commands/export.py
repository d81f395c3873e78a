"""One file that holds all that is needed to predict."""

import io
import os
import threading
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path

from streamlearn import archive
from streamlearn.aliases import JsonObject, State
from streamlearn.commands.frames import records_in
from streamlearn.config.document import Document
from streamlearn.config.loader import deploy
from streamlearn.config.stored import INPUT_SECTIONS, as_stored, as_typed, without_sources
from streamlearn.contracts.description import Description, Finding, Rule
from streamlearn.contracts.errors import StreamlearnError
from streamlearn.pipeline.pipeline import Pipeline
from streamlearn.pipeline.predicting import predict_records
from streamlearn.state import compatibility
from streamlearn.state.saved import Export, opened

VERSION = 2
_MOST_DESCRIBED = 20


class Model:
    """An exported champion, with its column types, transforms and encoders. It does not learn.

    >>> import streamlearn, tempfile
    >>> session = streamlearn.Session({"label": "y", "learners": ["winnow"]})
    >>> _ = session.push([{"color": "red", "y": "stop"}, {"color": "green", "y": "go"}] * 5)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     session.export(f"{folder}/lights.model")
    ...     model = streamlearn.load(f"{folder}/lights.model")
    >>> model.predict({"color": "green"})[0]["prediction"]
    'go'
    """

    def __init__(self, pipeline: Pipeline, description: Description | None) -> None:
        self._description = description
        self._pipeline = pipeline
        self._lock = threading.Lock()

    def predict(self, records: Iterable[object]) -> list[JsonObject]:
        """What `/predict` gives, for a dict, dicts or a data frame. Any thread may call it.

        Raises `StreamlearnError`, naming the record and the field, if one cannot be read.
        """
        with self._lock:
            return predict_records(
                self._pipeline, records_in(records), self._pipeline.deployment.extras
            )

    def describe(self, top: int = 10) -> Description | None:
        """Its strongest weights or rules, up to 20 of them, if it can tell."""
        full = self._description
        return full and replace(full, findings=full.findings[:top], rules=full.rules[:top])


def load(
    file: str | os.PathLike[str], plugins: Iterable[object] | None = None, *, trust: bool = False
) -> Model:
    """Open what `streamlearn export` wrote.

    `plugins` replaces those that its config listed, which are otherwise sought beside the file.
    A file that holds a pickle, or names plugins, can run any code. So it needs `trust=True`.
    """
    path = Path(file)
    try:
        saved = archive.read(path.read_bytes(), path)
    except OSError as error:
        raise StreamlearnError(f"Cannot read {path}: {error.strerror}.") from None
    except archive.Damaged as error:
        raise StreamlearnError(f"{path} is damaged, or is no exported model ({error}).") from None
    if "export" not in saved:
        raise StreamlearnError(f"{path} is a checkpoint. `streamlearn export` makes a model of it.")
    if saved["export"] > VERSION:
        raise StreamlearnError(
            f"{path} has export format {saved['export']}. This version reads up to {VERSION}: "
            "upgrade it."
        )
    document = Document(str(path), path.absolute().parent)
    document.tree = as_typed(saved["tree"])
    names_plugins = plugins is None and document.tree.get("plugins")
    if not trust and (names_plugins or _holds_a_pickle(saved["pipeline"])):
        raise StreamlearnError(
            f"{path} {'names plugins' if names_plugins else 'holds a pickle'}, which can run any "
            "code. If you trust the file as you trust code, load it with `trust=True`."
        )
    if plugins is not None:
        document.tree["plugins"] = list(plugins)
    pipeline = Pipeline(deploy(document, connected=False), ("predictions",))
    export = opened(saved, Export, pipeline.deployment, models_only=True)
    compatibility.restore(export, pipeline, path, models_only=True)
    if export.description is None:
        return Model(pipeline, _description_of(pipeline))
    return Model(pipeline, _as_description(export.description))


def _description_of(pipeline: Pipeline) -> Description | None:
    return next(iter(pipeline.describe(_MOST_DESCRIBED).values()), None)


def _as_description(saved: State) -> Description:
    findings = [Finding(**finding) for finding in saved["findings"]]
    rules = [Rule(**rule) for rule in saved["rules"]]
    return Description(saved["summary"], findings, rules)


def _contents_of(pipeline: Pipeline, export: Export) -> list[str]:
    """The kinds of value that an export of it holds, in words."""
    kinds = [
        "column names, classes, weights and cut points",
        "digests of the categories and words that it knows",
        f"its {_MOST_DESCRIBED} strongest weights or rules, with the values that they name",
    ]
    if any(
        transform.model.state or transform.model.pickled
        for transform in export.pipeline.derive.values()
    ):
        kinds.append("the transforms' history: recent times, amounts and labels for each key")
    kinds += [
        f"the rows of the table {name!r}, with digests in place of their keys"
        for name, table in pipeline.deployment.tables.items()
        if table.prefixes
    ]
    return kinds + [
        f"the whole state of {name!r}, which may include records and categories"
        for name, learner in pipeline.snapshot().learn.items()
        if learner.exports_all
    ]


def _holds_a_pickle(value: object) -> bool:
    if isinstance(value, dict):
        return isinstance(value.get("pickle"), bytes) or any(map(_holds_a_pickle, value.values()))
    return isinstance(value, list | tuple) and any(map(_holds_a_pickle, value))


def write_model(pipeline: Pipeline, document: Document, path: Path) -> list[str]:
    """Returns the kinds of value that it holds."""
    champion_config = Document(document.name, document.folder)
    champion_config.tree = _for_the_champion(document.tree, pipeline)
    alone = Pipeline(deploy(champion_config, connected=False), ("predictions",))
    alone.set_state(pipeline.get_state(), models_only=True)
    description = _description_of(alone)
    export = Export(
        VERSION,
        {key: as_stored(section) for key, section in champion_config.tree.items()},
        compatibility.fingerprint(alone.deployment),
        alone.state_for_export(),
        asdict(description) if description else None,
    )
    content = io.BytesIO()
    archive.write(content, export)
    draft = path.with_name(f".{path.name}.draft")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(content.getbuffer())
        draft.replace(path)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise StreamlearnError(f"Cannot write {path}: {error.strerror}.") from None
    return _contents_of(alone, export)


def _for_the_champion(tree: JsonObject, pipeline: Pipeline) -> JsonObject:
    deployment = pipeline.deployment
    numbers = map(pipeline.names.index, pipeline.snapshot().score.champion_learners)
    members = {number: deployment.learners[number] for number in numbers}
    kept = {key: without_sources(tree)[key] for key in INPUT_SECTIONS if key in tree}
    kept["learners"] = [
        tree["learners"][number] | {"name": learner.name, "drift": None}
        for number, learner in members.items()
    ]
    extras = deployment.extras.model_dump(exclude={"learners"})
    kept["sinks"] = {"predictions": extras}
    codes = [learner.factory.code for learner in members.values()]
    if any(codes) or any(transform.code for transform in deployment.transforms):
        kept["plugins"] = tree.get("plugins")
    return kept
