"""The score stage: whose answer is published at each step, and how well everyone has done."""

from streamlearn.pipeline.score.bandit import BanditScoreStage
from streamlearn.pipeline.score.champion import ChampionState, Members
from streamlearn.pipeline.score.curves import Curve
from streamlearn.pipeline.score.scoreboard import recent_figures
from streamlearn.pipeline.score.stage import (
    Scores,
    ScoresLearned,
    ScoreSnapshot,
    ScoreStage,
    ScoreState,
)

__all__ = [
    "BanditScoreStage",
    "ChampionState",
    "Curve",
    "Members",
    "ScoreSnapshot",
    "ScoreStage",
    "ScoreState",
    "Scores",
    "ScoresLearned",
    "recent_figures",
]
