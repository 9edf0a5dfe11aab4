"""nnU-Net's commands as functions. They run in this process, so that killing it leaves no training behind."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, redirect_stdout
from pathlib import Path
from typing import Any, TextIO
from unittest.mock import patch

import torch
from joblib import cpu_count
from nnunetv2.experiment_planning import plan_and_preprocess_api as planning
from nnunetv2.run.run_training import maybe_load_checkpoint
from nnunetv2.utilities.find_objects import recursive_find_trainer_class_by_name
from tqdm import tqdm

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.dataset_json import DATASET_FILE, read_dataset_json
from nnunetv2_swinmamba.files.json_files import read_json
from nnunetv2_swinmamba.files.nnunet_folders import VARIABLES, find_dataset
from nnunetv2_swinmamba.files.splits import SPLITS_FILE
from nnunetv2_swinmamba.training import presets
from nnunetv2_swinmamba.training.cpu import augmentation_workers, without_process_pools
from nnunetv2_swinmamba.training.guards.data import raw_files
from nnunetv2_swinmamba.training.guards.folds import current_folds
from nnunetv2_swinmamba.training.plans import STOCK_PLANS, plans_path

_MOST_WORKERS = 8
_CASES_WORTH_A_WORKER = 100


def plan_and_preprocess(dataset_id: int) -> None:
    """Does nothing if that has been done to the end."""
    raw = find_dataset("nnUNet_raw", dataset_id)
    cases = read_dataset_json(raw).case_count
    plans = plans_path(dataset_id, STOCK_PLANS)
    # nnU-Net copies the labels last.
    if plans and all(
        len(list(plans.parent.glob(files))) >= cases
        for files in ("gt_segmentations/*", f"{STOCK_PLANS}_2d/*.pkl")
    ):
        return
    if (present := len(raw_files(raw))) != cases:
        raise InputError(f"{raw / DATASET_FILE} says that there are {cases} cases, but {present} were found.")
    # nnU-Net's planner would stop at folds that differ, without saying why.
    if plans and (raw / SPLITS_FILE).exists():
        current_folds(plans.parent, raw_files(raw))
    workers = min(cpu_count(), _MOST_WORKERS, 1 + cases // _CASES_WORTH_A_WORKER)
    # The planner takes the augmentation's number for its threads, and fails on 0.
    with augmentation_workers(workers), without_process_pools() if workers == 1 else nullcontext():
        planning.extract_fingerprints([dataset_id], num_processes=workers, verbose=False)
        planning.plan_experiments([dataset_id])
        planning.preprocess([dataset_id], configurations=["2d"], num_processes=[workers])


def trainer_named(name: str) -> Any:
    """The class. Only others' need nnU-Net's search, which imports all its trainers and narrates that."""
    if name in presets.__all__:
        return getattr(presets, name)
    try:
        return recursive_find_trainer_class_by_name(name)
    except RuntimeError:
        ours = ", ".join(presets.__all__)
        raise InputError(f"nnU-Net knows no trainer {name}. Ours are {ours}.") from None


def train_only(
    dataset_id: int,
    fold: int | str,
    trainer: str,
    plans: str,
    device: torch.device,
    start: Path | None = None,
) -> Any:
    """Starts, continues or skips the fold, without nnU-Net's final validation. Returns the trainer.

    A run that has no checkpoint yet begins with the weights at `start`.
    """
    folder = find_dataset("nnUNet_preprocessed", dataset_id)
    planned = read_json(folder / f"{plans}.json") | {"continue_training": start is None}
    # Built even for a finished fold, since that is when our trainers compare the plans with the results.
    built = trainer_named(trainer)(planned, "2d", fold, read_json(folder / DATASET_FILE), device)
    if device.type == "cuda":
        # nnU-Net has put card 0 in its place, but nothing lies on it yet.
        built.device = torch.device("cuda", device.index or 0)
        torch.cuda.set_device(built.device)
        torch.backends.cudnn.benchmark = True  # as nnUNetv2_train does
    has_begun = any(Path(built.output_folder).glob("checkpoint_*.pth"))
    maybe_load_checkpoint(built, has_begun, False, str(start) if start and not has_begun else None)
    if not Path(built.output_folder, "checkpoint_final.pth").exists():
        built.run_training()
    return built


def nnunet_inside(folder: Path) -> AbstractContextManager[Any]:
    """nnU-Net's three folders lie in this one until the block ends, whatever the user's variables say."""
    variables = {"nnUNet_compile": "false"}  # compiling would take longer than a short run
    for variable in VARIABLES:
        (folder / variable).mkdir(parents=True, exist_ok=True)
        variables[variable] = str(folder.resolve() / variable)
    return patch.dict(os.environ, variables)


@contextmanager
def counting_epochs(log: TextIO, epochs: int) -> Iterator[None]:
    """nnU-Net's output goes to the log, and its epochs to a progress bar."""

    class Output(io.TextIOBase):
        def write(self, text: str) -> int:
            if begun := re.fullmatch(r"Epoch (\d+)", text):
                bar.update(int(begun[1]) - bar.n)
            return log.write(text)

    with tqdm(total=epochs, desc="Training", unit="epoch") as bar, redirect_stdout(Output()):
        yield
        bar.update(epochs - bar.n)
