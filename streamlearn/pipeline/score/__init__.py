"""The score stage: whose answer is published at each step, and how well everyone has done."""

from streamlearn.pipeline.score.champion import Members
from streamlearn.pipeline.score.scoreboard import Curves, recent_figures
from streamlearn.pipeline.score.stage import (
    Scores,
    ScoresLearned,
    ScoreSnapshot,
    ScoreStage,
    ScoreState,
)

__all__ = [
    "Curves",
    "Members",
    "ScoreSnapshot",
    "ScoreStage",
    "ScoreState",
    "Scores",
    "ScoresLearned",
    "recent_figures",
]
