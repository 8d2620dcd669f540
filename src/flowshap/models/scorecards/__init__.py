"""Scorecards: models whose margin is a sum of one function for each raw column."""

from flowshap.models.scorecards.reading import read_scorecard
from flowshap.models.scorecards.scorecard import Scorecard

__all__ = ["Scorecard", "read_scorecard"]
