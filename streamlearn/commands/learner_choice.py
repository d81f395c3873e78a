"""The learners, and the stretch of records to score them over, that suit a sample."""

from dataclasses import dataclass, field

from streamlearn.aliases import JsonObject
from streamlearn.commands.sample import Sample
from streamlearn.evaluation.champion import RARE_SHARE

_MOST_PAIRED_COLUMNS = 12
_POSITIVES_A_WINDOW = 400
_LONGEST_WINDOW = 200_000


@dataclass
class LearnerChoice:
    extra_learners: list[JsonObject]
    """Beyond those that a config has by default."""
    metrics: JsonObject = field(default_factory=dict)
    rare_share: float | None = None
    """Set if there are two classes, and one is rare."""


def choose_learners(found: Sample) -> LearnerChoice:
    learners: list[JsonObject] = []
    kinds = [kind for kind in found.types.values() if kind != "ignore"]
    if kinds.count("category") >= 2 and len(kinds) <= _MOST_PAIRED_COLUMNS:
        learners.append({"type": "linear", "name": "pairs", "interactions": "pairs"})
    share = min(found.classes.values(), default=1) / max(1, found.classes.total())
    if found.is_regression or len(found.classes) != 2 or share > RARE_SHARE:
        return LearnerChoice(learners)
    window = min(_LONGEST_WINDOW, int(float(f"{_POSITIVES_A_WINDOW / share:.1g}")))
    return LearnerChoice(learners, {"every": window // 5, "window": window}, share)
