"""Each kernel tries a few tile sizes on the card at its first call, and keeps the fastest."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import triton
import triton.testing


def time_on_the_card(launch: Callable[[], None], quantiles: Sequence[float]) -> Any:
    if os.environ.get("TRITON_INTERPRET") == "1":  # there is nothing to time
        return [0.0] * len(quantiles)
    return triton.testing.do_bench(launch, warmup=5, rep=20, quantiles=quantiles)  # in milliseconds


def tuned(
    name: str, values: Sequence[int], key: Sequence[str] = ("inner", "tokens"), restore: Sequence[str] = ()
) -> Callable[[Any], Any]:
    """Chooses the kernel's argument `name` anew whenever one of the arguments in `key` changes.

    `restore` lists the tensors that the kernel adds to, which each trial must leave as it found them.
    """
    return triton.autotune(
        [triton.Config({name: value}) for value in values],
        key=list(key),
        restore_value=list(restore),
        do_bench=lambda launch, quantiles: time_on_the_card(launch, quantiles),  # late, for tests to replace
    )
