"""Staying within a small machine's cores."""

import os
from contextlib import AbstractContextManager
from multiprocessing.context import SpawnContext
from multiprocessing.pool import ThreadPool
from typing import Any
from unittest.mock import patch

import torch
from joblib import cpu_count

WORKERS_VARIABLE = "nnUNet_n_proc_DA"


def limit_threads() -> None:
    """`-device cpu` takes every core of the machine, whatever the user or the cluster allows."""
    requested = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    allowed = (
        int(requested) if requested.isdecimal() and int(requested) else cpu_count(only_physical_cores=True)
    )
    torch.set_num_threads(min(allowed, torch.get_num_threads()))


def augmentation_workers(count: int | str) -> AbstractContextManager[Any]:
    """nnU-Net takes this number from the environment alone."""
    return patch.dict(os.environ, {WORKERS_VARIABLE: str(count)})


def without_augmentation_workers() -> AbstractContextManager[None]:
    """The network has the cores, and a crop takes far less time than a step. The user's own choice stands."""
    return augmentation_workers(os.environ.get(WORKERS_VARIABLE, 0))


def without_process_pools() -> AbstractContextManager[Any]:
    """One thread stands in for each of nnU-Net's pools, whose every process would import torch anew."""
    return patch.object(SpawnContext, "Pool", lambda *_: ThreadPool(1))
