"""River's models and transformers, by name."""

import streamlearn
from streamlearn_river.building import river_model, river_transform
from streamlearn_river.inputs import input_for


@streamlearn.hookimpl
def streamlearn_learners() -> list[streamlearn.LearnerSpec]:
    return [streamlearn.LearnerSpec("river", river_model, input=input_for)]


@streamlearn.hookimpl
def streamlearn_transforms() -> list[streamlearn.TransformSpec]:
    return [streamlearn.TransformSpec("river", river_transform)]
