"""How sure a mean paired difference is."""

from collections.abc import Sequence

import numpy as np

CONFIDENCE = 0.95
RESAMPLES = 10_000
SEED = 0
_RESAMPLES_AT_ONCE = 100  # bounds the memory for large cohorts


def confidence_interval(differences: np.ndarray, groups: Sequence[str]) -> np.ndarray | None:
    """Percentile bounds (2, scores) on the mean of (images, scores), or None with only one group.

    Whole groups are drawn, because one patient's images are not independent evidence.
    """
    from scipy import stats  # slow to load, and only a comparison needs it

    _, group_of_image, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        return None
    totals = np.zeros((len(sizes), differences.shape[1]))
    np.add.at(totals, group_of_image, differences)

    def mean_of(drawn_groups: np.ndarray) -> np.ndarray:
        return totals[drawn_groups].sum(axis=0) / sizes[drawn_groups].sum()

    result = stats.bootstrap(
        (np.arange(len(sizes)),), mean_of, n_resamples=RESAMPLES, confidence_level=CONFIDENCE,
        method="percentile", vectorized=False, batch=_RESAMPLES_AT_ONCE, rng=np.random.default_rng(SEED),
    )  # fmt: skip
    return np.array(result.confidence_interval)
