"""The names of the two models that every leaderboard holds for scale."""

MAJORITY = "majority"
SHORTCUT = "shortcut"
BASELINES = (MAJORITY, SHORTCUT)
