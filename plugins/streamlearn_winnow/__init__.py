"""Winnow: multiplicative weights over active features."""

import streamlearn
from streamlearn_winnow.balanced import BalancedWinnow
from streamlearn_winnow.classic import Winnow

__all__ = ["BalancedWinnow", "Winnow"]

streamlearn.load_kernels_quickly(__name__)


@streamlearn.hookimpl
def streamlearn_learners() -> list[streamlearn.LearnerSpec]:
    variants = {"balanced": BalancedWinnow, "classic": Winnow}
    return [streamlearn.LearnerSpec("winnow", variants, input="binary")]
