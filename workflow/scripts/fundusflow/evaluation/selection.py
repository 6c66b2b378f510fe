"""Lahmar and Idri's selection in stages among hybrids, for comparison with their paper."""

from collections.abc import Callable, Mapping, Sequence

import pandas as pd

WINNERS_STAGE = "winners"
FINAL_STAGE = "winners and networks"
_COLUMNS = ["stage_name", "model", "backbone", "cluster", "borda_rank", "points"]

Hybrids = dict[str, tuple[str, str]]
"""The backbone and the classifier of each hybrid."""


def select_in_stages(
    rank: Callable[[list[str]], pd.DataFrame],
    hybrids: Mapping[str, tuple[str, str]],
    networks: Sequence[str],
) -> pd.DataFrame:
    """Rank the hybrids of each classifier, then their winners, then those with the `networks`.

    `rank` returns the leaderboard of the models that it is given.
    """
    if not hybrids:
        return pd.DataFrame(columns=_COLUMNS)
    backbones = {model: backbone for model, (backbone, _) in hybrids.items()}
    models_by_classifier: dict[str, list[str]] = {}
    for model, (_, classifier) in hybrids.items():
        models_by_classifier.setdefault(classifier, []).append(model)

    def rank_stage(name: str, models: list[str]) -> pd.DataFrame:
        leaderboard = rank(models)
        stage_backbones = [backbones.get(model, "") for model in leaderboard["model"]]
        return leaderboard.assign(stage_name=name, backbone=stage_backbones)[_COLUMNS]

    stages = [rank_stage(name, models) for name, models in sorted(models_by_classifier.items())]
    winners = [stage["model"].iloc[0] for stage in stages]
    stages.append(rank_stage(WINNERS_STAGE, winners))
    if networks:
        stages.append(rank_stage(FINAL_STAGE, [*winners, *networks]))
    return pd.concat(stages)


def select_best_clusters(selection: pd.DataFrame) -> pd.DataFrame:
    """Return the hybrids in each classifier's best cluster: the paper's Table 2."""
    is_first_stage = ~selection["stage_name"].isin([WINNERS_STAGE, FINAL_STAGE])
    return selection[is_first_stage & (selection["cluster"].fillna(1) == 1)]


def list_appearances(selection: pd.DataFrame) -> dict[str, list[int]]:
    """Return each backbone's ranks in the best clusters, from the best: the paper's Table 3."""
    best = select_best_clusters(selection)
    ranks = {
        backbone: sorted(best.loc[best["backbone"] == backbone, "borda_rank"])
        for backbone in sorted(set(selection["backbone"]) - {""})
    }
    order = sorted(ranks, key=lambda backbone: (-len(ranks[backbone]), ranks[backbone]))
    return {backbone: ranks[backbone] for backbone in order}
