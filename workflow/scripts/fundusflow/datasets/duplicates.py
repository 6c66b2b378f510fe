"""Find copies of one photograph, altered or not: a search by keypoints, confirmed on the pixels."""

from collections import defaultdict
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

from fundusflow.common.arrays import Array
from fundusflow.common.parallel import map_in_processes
from fundusflow.datasets.candidates import find_candidate_pairs
from fundusflow.images.registration import register_keypoints
from fundusflow.images.shard_archives import ShardReader
from fundusflow.images.signatures import KEYPOINT_DTYPE, read_signature
from fundusflow.images.vessels import VesselPattern, compute_similarity, extract_vessel_pattern
from fundusflow.tables.csv_files import write_table

MIN_SIMILARITY = 0.5
"""Different eyes in DeepDRiD and IDRiD stay under 0.3; copies seldom fall below 0.7."""
_MIN_INLIERS = 3
_SPANNING_ROUNDS = 3


def find_duplicates(crops: list[Path], pairs: Path, threads: int) -> None:
    """Write pairs of different files that show one photograph, enough to link all its copies."""
    images = ShardReader(crops)
    checksums = images.list_checksums()
    signatures = [read_signature(images, checksum) for checksum in checksums]
    keypoint_counts = np.array([len(signature) for signature in signatures], int)
    keypoints = np.concatenate([np.zeros(0, KEYPOINT_DTYPE), *signatures])
    signatures = np.split(keypoints, keypoint_counts.cumsum())  # Views, so memory holds them once.
    image_indices = np.repeat(np.arange(len(checksums)), keypoint_counts)
    candidates = find_candidate_pairs(keypoints, image_indices, threads)

    @lru_cache(maxsize=256)
    def load_pattern(image_index: int) -> VesselPattern:
        return extract_vessel_pattern(images.read_image(checksums[image_index], "retina"))

    def score_pair(pair: list[int]) -> float:
        first, second = pair
        registration = register_keypoints(signatures[first], signatures[second])
        if registration.inlier_count < _MIN_INLIERS:
            return 0
        return compute_similarity(load_pattern(first), load_pattern(second), registration.transform)

    # Among n copies, n - 1 pairs are enough. The last round takes all that are still unlinked.
    linked = DisjointSet(range(len(checksums)))
    rows = []
    for round_index in range(_SPANNING_ROUNDS + 1):
        components = np.array([linked[index] for index in range(len(checksums))], int)
        candidates = candidates[components[candidates[:, 0]] != components[candidates[:, 1]]]
        selected = np.arange(len(candidates))
        if round_index < _SPANNING_ROUNDS:
            selected = _select_spanning_pairs(components[candidates])
        batch = candidates[selected].tolist()
        candidates = np.delete(candidates, selected, axis=0)
        scores = map_in_processes(score_pair, batch, threads, "Duplicates")
        for (first, second), score in zip(batch, scores, strict=True):
            if score >= MIN_SIMILARITY and linked.merge(first, second):
                rows.append((checksums[first], checksums[second], round(score, 3)))
    write_table(pd.DataFrame(sorted(rows), columns=["first", "second", "similarity"]), pairs)


def _select_spanning_pairs(pairs: Array) -> Array:
    """Return the indices of a spanning forest, with pairs that share an image close together."""
    linked = DisjointSet(np.unique(pairs).tolist())
    edges = defaultdict(list)
    for pair_index, (first, second) in enumerate(pairs.tolist()):
        if linked.merge(first, second):
            edges[first].append((pair_index, second))
            edges[second].append((pair_index, first))
    # Depth-first order lets the cache of vessel patterns serve most pairs.
    ordered_indices = []
    stack = list(edges)
    while stack:
        for pair_index, neighbour in edges.pop(stack.pop(), ()):
            ordered_indices.append(pair_index)
            stack.append(neighbour)
    return np.array(list(dict.fromkeys(ordered_indices)), int)
