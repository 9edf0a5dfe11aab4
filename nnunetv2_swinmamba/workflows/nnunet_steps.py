"""nnU-Net's commands as functions. They run in this process, so that killing it leaves no training behind."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any, TextIO

import torch
from joblib import cpu_count
from nnunetv2.experiment_planning import plan_and_preprocess_api as planning
from nnunetv2.run.run_training import get_trainer_from_args, maybe_load_checkpoint, run_training
from tqdm import tqdm

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.dataset_json import DATASET_FILE, read_dataset_json
from nnunetv2_swinmamba.files.nnunet_folders import find_dataset
from nnunetv2_swinmamba.training.cpu import augmentation_workers
from nnunetv2_swinmamba.training.guards.data import raw_files
from nnunetv2_swinmamba.training.guards.folds import current_folds
from nnunetv2_swinmamba.training.plans import STOCK_PLANS, plans_path

_MOST_WORKERS, _CASES_WORTH_A_WORKER = 8, 100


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
    if plans:  # nnU-Net's planner would stop at folds that differ, without saying why
        current_folds(plans.parent, raw_files(raw))
    workers = min(cpu_count(), _MOST_WORKERS, 1 + cases // _CASES_WORTH_A_WORKER)
    planning.extract_fingerprints([dataset_id], num_processes=workers, verbose=False)
    with augmentation_workers(workers):  # the planner takes that number for its threads, and fails on 0
        planning.plan_experiments([dataset_id])
    planning.preprocess([dataset_id], configurations=["2d"], num_processes=[workers])


def train_fold(dataset_id: int, fold: int, trainer: str, plans: str, device: torch.device) -> Path:
    """Starts, continues or skips the fold, as it needs. Returns its results folder."""
    # Built even for a finished fold, since that is when our trainers compare the plans with the results.
    folder = Path(
        get_trainer_from_args(str(dataset_id), "2d", fold, trainer, plans, True, device).output_folder
    )
    trained = (folder / "checkpoint_final.pth").exists()
    if not (trained and (folder / "validation" / "summary.json").exists()):
        run_training(
            str(dataset_id), "2d", fold, trainer, plans, only_run_validation=trained, device=device,
            continue_training=not trained,
        )  # fmt: skip
    return folder


def train_only(
    dataset_id: int,
    fold: int | str,
    trainer: str,
    plans: str,
    device: torch.device,
    start: Path | None = None,
) -> Any:
    """Like `train_fold`, without nnU-Net's final validation. Returns the trainer.

    A run that has no checkpoint yet begins with the weights at `start`.
    """
    built = get_trainer_from_args(str(dataset_id), "2d", fold, trainer, plans, False, device)
    has_begun = any(Path(built.output_folder).glob("checkpoint_*.pth"))
    maybe_load_checkpoint(built, has_begun, False, str(start) if start and not has_begun else None)
    if not Path(built.output_folder, "checkpoint_final.pth").exists():
        built.run_training()
    return built


@contextmanager
def nnunet_inside(folder: Path) -> Iterator[None]:
    """nnU-Net's three folders lie in this one until the block ends, whatever the user's variables say."""
    before = dict(os.environ)
    for variable in ("nnUNet_raw", "nnUNet_preprocessed", "nnUNet_results"):
        (folder / variable).mkdir(parents=True, exist_ok=True)
        os.environ[variable] = str(folder.resolve() / variable)
    os.environ["nnUNet_compile"] = "false"  # noqa: SIM112 - compiling would take longer than a short run
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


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
