"""The learners and the metric that suit a sample."""

from dataclasses import dataclass, field

from streamlearn.aliases import JsonObject
from streamlearn.commands.sample import Sample

_RARE = 0.05
_MOST_PAIRED_COLUMNS = 12
_POSITIVES_A_WINDOW = 400
_LONGEST_WINDOW = 200_000


@dataclass
class LearnerChoice:
    learners: list[JsonObject]
    champion: JsonObject
    metrics: JsonObject = field(default_factory=dict)
    rare_share: float | None = None
    """Set if there are two classes, and one is rare."""


def choose_learners(found: Sample) -> LearnerChoice:
    learners: list[JsonObject] = [{"type": "tree_boost"}, {"type": "linear"}]
    kinds = [kind for kind in found.types.values() if kind != "ignore"]
    if kinds.count("category") >= 2 and len(kinds) <= _MOST_PAIRED_COLUMNS:
        learners.append({"type": "linear", "name": "pairs", "interactions": "pairs"})
    share = min(found.classes.values(), default=1) / max(1, found.classes.total())
    if found.is_regression or len(found.classes) != 2 or share > _RARE:
        return LearnerChoice(
            learners, {"metric": "mae" if found.is_regression else "kappa", "evidence": 2}
        )
    window = min(_LONGEST_WINDOW, int(float(f"{_POSITIVES_A_WINDOW / share:.1g}")))
    return LearnerChoice(
        learners,
        {"metric": "average_precision", "window": window},
        {"every": window // 5, "window": window, "detail": True},
        share,
    )
