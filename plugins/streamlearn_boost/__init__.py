"""Boosted stumps and small trees, refitted over a sliding window."""

import streamlearn
from streamlearn_boost.model import StumpBoost
from streamlearn_boost.trees import StumpBoostRegressor, TreeBoost, TreeBoostRegressor

__all__ = ["StumpBoost", "StumpBoostRegressor", "TreeBoost", "TreeBoostRegressor"]

streamlearn.load_kernels_quickly(__name__)


@streamlearn.hookimpl
def streamlearn_learners() -> list[streamlearn.LearnerSpec]:
    return [
        streamlearn.LearnerSpec("stump_boost", StumpBoost, regressor=StumpBoostRegressor),
        streamlearn.LearnerSpec("tree_boost", TreeBoost, regressor=TreeBoostRegressor),
    ]
