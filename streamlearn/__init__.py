"""Online learning on Kafka and files. The names in `__all__` are the whole public API."""

from importlib import import_module

# The flag stands in for typing's, which alone would double the cost of importing this package.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from streamlearn.api.running import run as run
    from streamlearn.api.session import Session as Session
    from streamlearn.contracts.batch import Batch as Batch
    from streamlearn.contracts.batch import BatchResult as BatchResult
    from streamlearn.contracts.batch import Feature as Feature
    from streamlearn.contracts.classifier import BatchClassifier as BatchClassifier
    from streamlearn.contracts.classifier import ClassWeight as ClassWeight
    from streamlearn.contracts.delivery import Chunk as Chunk
    from streamlearn.contracts.delivery import Context as Context
    from streamlearn.contracts.delivery import Sink as Sink
    from streamlearn.contracts.delivery import Source as Source
    from streamlearn.contracts.description import Description as Description
    from streamlearn.contracts.description import Finding as Finding
    from streamlearn.contracts.errors import ConfigError as ConfigError
    from streamlearn.contracts.errors import Disconnected as Disconnected
    from streamlearn.contracts.errors import StreamlearnError as StreamlearnError
    from streamlearn.contracts.feature_index import FeatureIndex as FeatureIndex
    from streamlearn.contracts.formats import Format as Format
    from streamlearn.contracts.hooks import FormatSpec as FormatSpec
    from streamlearn.contracts.hooks import LearnerSpec as LearnerSpec
    from streamlearn.contracts.hooks import SinkSpec as SinkSpec
    from streamlearn.contracts.hooks import SourceSpec as SourceSpec
    from streamlearn.contracts.hooks import hookimpl as hookimpl
    from streamlearn.contracts.jit import kernel as kernel
    from streamlearn.contracts.jit import lean_kernel as lean_kernel
    from streamlearn.contracts.output import Output as Output
    from streamlearn.contracts.text import Text as Text
    from streamlearn.contracts.text import tokenize as tokenize
    from streamlearn.features.public import Encoder as Encoder

__version__ = "0.1.0"

_HOMES = {
    "api.running": ["run"],
    "api.session": ["Session"],
    "contracts.batch": ["Batch", "BatchResult", "Feature"],
    "contracts.classifier": ["BatchClassifier", "ClassWeight"],
    "contracts.delivery": ["Chunk", "Context", "Sink", "Source"],
    "contracts.description": ["Description", "Finding"],
    "contracts.errors": ["ConfigError", "Disconnected", "StreamlearnError"],
    "contracts.feature_index": ["FeatureIndex"],
    "contracts.formats": ["Format"],
    "contracts.hooks": ["FormatSpec", "LearnerSpec", "SinkSpec", "SourceSpec", "hookimpl"],
    "contracts.jit": ["kernel", "lean_kernel"],
    "contracts.output": ["Output"],
    "contracts.text": ["Text", "tokenize"],
    "features.public": ["Encoder"],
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
