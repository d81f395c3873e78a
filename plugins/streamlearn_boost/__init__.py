"""Boosted one-feature rules, refitted over a sliding window."""

import streamlearn
from streamlearn_boost.model import StumpBoost

__all__ = ["StumpBoost"]

streamlearn.load_kernels_quickly(__name__)


@streamlearn.hookimpl
def streamlearn_learners() -> list[streamlearn.LearnerSpec]:
    return [streamlearn.LearnerSpec("stump_boost", StumpBoost, input="raw")]
