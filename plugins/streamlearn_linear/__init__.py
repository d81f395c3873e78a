"""Logistic regression and least squares, with a learning rate for each weight."""

import streamlearn
from streamlearn_linear.models import Linear, LinearRegressor

__all__ = ["Linear", "LinearRegressor"]

streamlearn.load_kernels_quickly(__name__)


@streamlearn.hookimpl
def streamlearn_learners() -> list[streamlearn.LearnerSpec]:
    return [streamlearn.LearnerSpec("linear", Linear, regressor=LinearRegressor)]
