"""Among many images, find the few pairs that share keypoints, without comparing every pair."""

from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from fundusflow.common.arrays import Array
from fundusflow.common.parallel import map_in_threads
from fundusflow.images.registration import find_consistent_matches
from fundusflow.images.signatures import DESCRIPTOR_NORM, get_frame_matrices

_MIN_DESCRIPTOR_SIMILARITY = 0.65
_BASE_PIVOT_COUNT = 128
_MAX_KEYPOINTS_FOR_BASE = 62_500
"""Twice as many pivots serve four times as many keypoints."""
_BUCKETS_PER_KEYPOINT = 3
_MAX_MATCHES_PER_KEYPOINT = 3
"""Burnt-in text can be in every image, so keeping only the best few keeps the cost linear."""
_MIN_MATCH_DISTANCE = 0.12
_BLOCK_SIZE = 256
_ROWS_IN_CACHE = 96


class _ImagePairs(NamedTuple):
    codes: Array
    """Each pair as `first_image * image_count + second_image`."""
    match_counts: Array


def find_candidate_pairs(keypoints: Array, image_indices: Array, threads: int) -> Array:
    """Return the pairs of images with two consistent matches, those with the most matches first.

    `image_indices` gives each keypoint's image, in ascending order.
    """
    if not len(keypoints):
        return np.zeros((0, 2), int)
    image_count = image_indices[-1] + 1
    descriptors = keypoints["descriptor"]
    buckets = _assign_buckets(descriptors, threads)
    match_bucket = partial(_match_within_bucket, descriptors)
    matches = np.concatenate(list(map_in_threads(match_bucket, buckets, threads, "Matching")))
    matches.sort()  # `np.unique` hashes, which is slower here.
    matches = matches[np.diff(matches, prepend=-1) > 0]
    # All the matches of an image are adjacent, so a block of images at a time bounds the memory.
    block_starts = np.searchsorted(image_indices, np.arange(_BLOCK_SIZE, image_count, _BLOCK_SIZE))
    blocks = np.split(matches, np.searchsorted(matches, block_starts * len(keypoints)))
    filter_block = partial(_find_consistent_pairs, keypoints, image_indices)
    results = list(map_in_threads(filter_block, blocks, threads))
    codes = np.concatenate([result.codes for result in results])
    match_counts = np.concatenate([result.match_counts for result in results])
    return np.column_stack(np.divmod(codes[np.argsort(-match_counts, kind="stable")], image_count))


def _find_consistent_pairs(keypoints: Array, image_indices: Array, matches: Array) -> _ImagePairs:
    """Return the pairs of images in which two distant matches imply the same transform."""
    first, second = np.divmod(matches, len(keypoints))
    match_codes = image_indices[first] * (image_indices[-1] + 1) + image_indices[second]
    order = np.argsort(match_codes, kind="stable")
    order = order[(image_indices[first] != image_indices[second])[order]]
    first, second, match_codes = first[order], second[order], match_codes[order]
    codes, starts, match_counts = np.unique(match_codes, return_index=True, return_counts=True)
    pair_indices = np.repeat(np.arange(len(codes)), match_counts)
    is_consistent = np.zeros(len(codes), bool)
    # A copy has dozens of matches, and its first few settle it.
    for candidates, gap in product((starts, np.arange(len(match_codes))), (1, 2, 3)):
        is_undecided = ~is_consistent[pair_indices[candidates]]
        indices = candidates[is_undecided & (candidates + gap < len(match_codes))]
        indices = indices[match_codes[indices] == match_codes[indices + gap]]
        origins = get_frame_matrices(keypoints[first[indices]])
        transforms = get_frame_matrices(keypoints[second[indices]]) @ np.linalg.inv(origins)
        sources = get_frame_matrices(keypoints[first[indices + gap]])
        targets = get_frame_matrices(keypoints[second[indices + gap]])
        is_distant = np.linalg.norm((sources - origins)[..., 2], axis=-1) > _MIN_MATCH_DISTANCE
        is_agreeing = find_consistent_matches(transforms, sources, targets, origins)
        is_consistent[pair_indices[indices[is_distant & is_agreeing]]] = True
    return _ImagePairs(codes[is_consistent], match_counts[is_consistent])


def _assign_buckets(descriptors: Array, threads: int) -> list[Array]:
    """Put each keypoint in the buckets of its nearest few pivots: fixed, random directions."""
    pivot_count = _BASE_PIVOT_COUNT
    while len(descriptors) > _MAX_KEYPOINTS_FOR_BASE * (pivot_count // _BASE_PIVOT_COUNT) ** 2:
        pivot_count *= 2
    pivots = np.random.default_rng(0).normal(size=(pivot_count, descriptors.shape[1]))
    pivots = np.rint(DESCRIPTOR_NORM * pivots.T / np.linalg.norm(pivots, axis=1)).astype(np.float32)

    def find_nearest_buckets(start: int) -> Array:
        scores = descriptors[start : start + _BLOCK_SIZE].astype(np.float32) @ pivots
        magnitudes = abs(scores)
        rows = np.arange(len(scores))
        nearest_buckets = []
        for _ in range(_BUCKETS_PER_KEYPOINT):
            best = magnitudes.argmax(axis=1)
            nearest_buckets.append(2 * best + (scores[rows, best] > 0))
            magnitudes[rows, best] = -1
        return np.column_stack(nearest_buckets).astype(np.uint16).ravel()

    starts = range(0, len(descriptors), _BLOCK_SIZE)
    buckets = np.concatenate(list(map_in_threads(find_nearest_buckets, starts, threads)))
    members = np.argsort(buckets, kind="stable") // _BUCKETS_PER_KEYPOINT
    return np.split(members, np.bincount(buckets).cumsum()[:-1])


def _match_within_bucket(descriptors: Array, bucket: Array) -> Array:
    """Return each pair of similar keypoints as `first * len(descriptors) + second`."""
    vectors = descriptors[bucket].astype(np.float32)
    matches = [np.zeros(0, int)]
    for start in range(0, len(bucket), _ROWS_IN_CACHE):
        scores = vectors[start : start + _ROWS_IN_CACHE] @ vectors[start:].T
        rows = np.arange(len(scores))
        scores[:, : len(rows)] *= rows[:, None] < rows  # Each pair counts once.
        for _ in range(_MAX_MATCHES_PER_KEYPOINT):
            best = scores.argmax(axis=1)
            similar = np.flatnonzero(
                scores[rows, best] > _MIN_DESCRIPTOR_SIMILARITY * DESCRIPTOR_NORM**2
            )
            if not len(similar):
                break
            scores[rows, best] = 0
            first, second = bucket[start + similar], bucket[start + best[similar]]
            matches.append(first * len(descriptors) + second)
    return np.concatenate(matches)
