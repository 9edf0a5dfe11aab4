"""How sure a mean paired difference is."""

from collections.abc import Sequence

import numpy as np

CONFIDENCE = 0.95
RESAMPLES = 10_000
SEED = 0


def confidence_interval(differences: np.ndarray, groups: Sequence[str]) -> np.ndarray | None:
    """Percentile bounds (2, scores) on the mean of (images, scores), or None with only one group.

    Whole groups are drawn, because one patient's images are not independent evidence.
    """
    _, group_of_image, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        return None
    totals = np.zeros((len(sizes), differences.shape[1]))
    np.add.at(totals, group_of_image, differences)
    generator = np.random.default_rng(SEED)
    draws = (generator.integers(len(sizes), size=len(sizes)) for _ in range(RESAMPLES))
    means = [totals[drawn].sum(axis=0) / sizes[drawn].sum() for drawn in draws]
    return np.quantile(means, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2], axis=0)
