"""Features from history, from tables and from expressions."""

import streamlearn
from streamlearn_transforms.derive import Derive
from streamlearn_transforms.lookup import Lookup
from streamlearn_transforms.window import Window

__all__ = ["Derive", "Lookup", "Window"]

streamlearn.load_kernels_quickly(__name__)


@streamlearn.hookimpl
def streamlearn_transforms() -> list[streamlearn.TransformSpec]:
    return [
        streamlearn.TransformSpec("window", Window),
        streamlearn.TransformSpec("derive", Derive),
        streamlearn.TransformSpec("lookup", Lookup),
    ]
