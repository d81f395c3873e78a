"""Online learning on Kafka and files. The names in `__all__` are the whole public API."""

from importlib import import_module

# The flag stands in for typing's, which alone would double the cost of importing this package.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from streamlearn.aliases import State as State
    from streamlearn.aliases import X as X
    from streamlearn.aliases import Y as Y
    from streamlearn.columnar.arrays import Array as Array
    from streamlearn.columnar.arrow import records_of_arrow as records_of_arrow
    from streamlearn.columnar.coded import Coded as Coded
    from streamlearn.columnar.frames import Frames as Frames
    from streamlearn.columnar.interning import intern as intern
    from streamlearn.columnar.interning import padded as padded
    from streamlearn.columnar.kinds import Kind as Kind
    from streamlearn.columnar.limits import RecordLimits as RecordLimits
    from streamlearn.columnar.records import Records as Records
    from streamlearn.columnar.series import Series as Series
    from streamlearn.columnar.strings import Strings as Strings
    from streamlearn.commands.export import Model as Model
    from streamlearn.commands.export import load as load
    from streamlearn.commands.run import run as run
    from streamlearn.commands.session import Session as Session
    from streamlearn.contracts.actions import Actions as Actions
    from streamlearn.contracts.actions import choose as choose
    from streamlearn.contracts.batch import Batch as Batch
    from streamlearn.contracts.batch import BatchResult as BatchResult
    from streamlearn.contracts.batch import Feature as Feature
    from streamlearn.contracts.batch import Text as Text
    from streamlearn.contracts.batch import tokenize as tokenize
    from streamlearn.contracts.chunk import Chunk as Chunk
    from streamlearn.contracts.classifier import BatchClassifier as BatchClassifier
    from streamlearn.contracts.classifier import ClassWeight as ClassWeight
    from streamlearn.contracts.context import Context as Context
    from streamlearn.contracts.description import Description as Description
    from streamlearn.contracts.description import Finding as Finding
    from streamlearn.contracts.description import Rule as Rule
    from streamlearn.contracts.errors import ConfigError as ConfigError
    from streamlearn.contracts.errors import Disconnected as Disconnected
    from streamlearn.contracts.errors import StreamlearnError as StreamlearnError
    from streamlearn.contracts.feature_index import FeatureIndex as FeatureIndex
    from streamlearn.contracts.format import Expectations as Expectations
    from streamlearn.contracts.format import Format as Format
    from streamlearn.contracts.frozen import Frozen as Frozen
    from streamlearn.contracts.hooks import FormatSpec as FormatSpec
    from streamlearn.contracts.hooks import LearnerSpec as LearnerSpec
    from streamlearn.contracts.hooks import SinkSpec as SinkSpec
    from streamlearn.contracts.hooks import SourceSpec as SourceSpec
    from streamlearn.contracts.hooks import TransformSpec as TransformSpec
    from streamlearn.contracts.hooks import hookimpl as hookimpl
    from streamlearn.contracts.output import Output as Output
    from streamlearn.contracts.regressor import BatchRegressor as BatchRegressor
    from streamlearn.contracts.regressor import Loss as Loss
    from streamlearn.contracts.schemas import Schema as Schema
    from streamlearn.contracts.sink import Sink as Sink
    from streamlearn.contracts.source import Post as Post
    from streamlearn.contracts.source import Source as Source
    from streamlearn.contracts.table import TableUse as TableUse
    from streamlearn.contracts.table import TableView as TableView
    from streamlearn.contracts.transform import BatchTransform as BatchTransform
    from streamlearn.contracts.transform import Derived as Derived
    from streamlearn.contracts.transform import Events as Events
    from streamlearn.expressions.expression import Expression as Expression
    from streamlearn.kernels.cache import load_kernels_quickly as load_kernels_quickly
    from streamlearn.kernels.decorators import inlined as inlined
    from streamlearn.kernels.decorators import kernel as kernel
    from streamlearn.kernels.decorators import lean_kernel as lean_kernel
    from streamlearn.kernels.decorators import typed_once as typed_once
    from streamlearn.pipeline.encoder import Encoder as Encoder
    from streamlearn.text.durations import parse_duration as parse_duration
    from streamlearn.text.wording import rounded as rounded
    from streamlearn.toolkit.clock import Clock as Clock
    from streamlearn.toolkit.scaler import Scaler as Scaler

__version__ = "0.2.0"

_HOMES = {
    "aliases": ["State", "X", "Y"],
    "columnar.arrays": ["Array"],
    "columnar.arrow": ["records_of_arrow"],
    "columnar.coded": ["Coded"],
    "columnar.frames": ["Frames"],
    "columnar.interning": ["intern", "padded"],
    "columnar.kinds": ["Kind"],
    "columnar.limits": ["RecordLimits"],
    "columnar.records": ["Records"],
    "columnar.series": ["Series"],
    "columnar.strings": ["Strings"],
    "commands.export": ["Model", "load"],
    "commands.run": ["run"],
    "commands.session": ["Session"],
    "contracts.actions": ["Actions", "choose"],
    "contracts.batch": ["Batch", "BatchResult", "Feature", "Text", "tokenize"],
    "contracts.chunk": ["Chunk"],
    "contracts.classifier": ["BatchClassifier", "ClassWeight"],
    "contracts.context": ["Context"],
    "contracts.description": ["Description", "Finding", "Rule"],
    "contracts.errors": ["ConfigError", "Disconnected", "StreamlearnError"],
    "contracts.feature_index": ["FeatureIndex"],
    "contracts.format": ["Expectations", "Format"],
    "contracts.frozen": ["Frozen"],
    "contracts.hooks": [
        "FormatSpec",
        "LearnerSpec",
        "SinkSpec",
        "SourceSpec",
        "TransformSpec",
        "hookimpl",
    ],
    "contracts.output": ["Output"],
    "contracts.regressor": ["BatchRegressor", "Loss"],
    "contracts.schemas": ["Schema"],
    "contracts.sink": ["Sink"],
    "contracts.source": ["Post", "Source"],
    "contracts.table": ["TableUse", "TableView"],
    "contracts.transform": ["BatchTransform", "Derived", "Events"],
    "expressions.expression": ["Expression"],
    "toolkit.scaler": ["Scaler"],
    "pipeline.encoder": ["Encoder"],
    "kernels.cache": ["load_kernels_quickly"],
    "kernels.decorators": ["inlined", "kernel", "lean_kernel", "typed_once"],
    "toolkit.clock": ["Clock"],
    "text.durations": ["parse_duration"],
    "text.wording": ["rounded"],
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}
__all__ = sorted(_HOME_OF)


def __getattr__(name: str) -> object:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'streamlearn' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"streamlearn.{_HOME_OF[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
