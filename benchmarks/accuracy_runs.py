"""Training and scoring the runs behind the tables. Each goes on where it stopped."""

import argparse
import os
import shutil
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
from held_out import SCORES, held_out_cases, official_test_cases, record, write_records
from tuning_photographs import convert_tuning_photographs

from dataset_conversion.arcade import convert_arcade
from dataset_conversion.chase_db1 import convert_chase_db1
from dataset_conversion.dca1 import convert_dca1
from dataset_conversion.folder import convert_folder
from nnunetv2_swinmamba.files.nnunet_folders import dataset_folders, find_dataset


def _source(name: str) -> Path:
    return Path(os.environ["SWINMAMBA_DATA"], name)


def _convert_rossa(dataset_id: int) -> Path:
    """Its `train_manual` and `val` folders. The shipped model is scored on `test`."""
    with TemporaryDirectory() as scratch:
        for part, kind in product(("train_manual", "val"), ("image", "label")):
            shutil.copytree(_source("ROSSA") / part / kind, Path(scratch, kind, part))
        return convert_folder(
            Path(scratch, "image"), Path(scratch, "label"), dataset_id, "ROSSA", folds=FOLDS
        )


FOLDS = 4  # as in the paper
# Each has its id, and what converts it under that id.
DATASETS = {
    "arcade": (3, lambda number: convert_arcade(_source("ARCADE"), number)),
    "chase": (4, lambda number: convert_chase_db1(_source("CHASEDB1"), number, folds=FOLDS)),
    "dca1": (5, lambda number: convert_dca1(_source("DCA1"), number, folds=FOLDS)),
    "photographs": (6, convert_tuning_photographs),
    "rossa": (7, _convert_rossa),
}


class Run(NamedTuple):
    dataset: str
    fold: int = 0
    plans: str = "nnUNetPlans"  # nnU-Net's own, so that every setting has its default
    settings: dict[str, Any] | None = None
    trainer_suffix: str = ""
    on_test: bool = False  # score the official test images, not the fold's


def parse_and_measure(runs: Mapping[str, Run], description: str) -> Path:
    """Reads the command line, trains what it asks for, and returns the folder with a file for each run."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--train", type=Path, metavar="WORK", help="train the runs that have no scores, here")
    parser.add_argument("--scores", type=Path, default=SCORES)
    parser.add_argument("--only", nargs="+", choices=runs, default=runs, metavar="RUN", help=", ".join(runs))
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time, on one thread each")
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    if arguments.train:
        if "SWINMAMBA_DATA" not in os.environ:
            parser.error("set SWINMAMBA_DATA to the folder that holds the data sets")
        work = arguments.train.resolve()
        os.environ |= {f"nnUNet_{part}": str(work / part) for part in ("raw", "preprocessed", "results")}
        os.environ["OMP_NUM_THREADS"] = "1"
        files = {arguments.scores / f"{name}.csv": runs[name] for name in arguments.only}
        missing = {file: run for file, run in files.items() if not file.exists()}
        for run in missing.values():
            prepare(run)
        with ProcessPoolExecutor(arguments.jobs, get_context("spawn"), max_tasks_per_child=1) as pool:
            list(pool.map(partial(train_and_score, device_name=arguments.device), missing.values(), missing))
    return arguments.scores


def prepare(run: Run) -> None:
    from nnunetv2_swinmamba.training.plans import write_plans
    from nnunetv2_swinmamba.workflows.nnunet_steps import plan_and_preprocess

    number, convert = DATASETS[run.dataset]
    if not dataset_folders("nnUNet_raw", number):
        convert(number)
    plan_and_preprocess(number)
    if run.settings:
        write_plans(number, run.plans, run.settings)


def train_and_score(run: Run, scores: Path, device_name: str) -> None:
    import torch

    from nnunetv2_swinmamba import Segmenter
    from nnunetv2_swinmamba.workflows.nnunet_steps import train_only

    name = f"nnUNetTrainerSWinMamba{run.trainer_suffix}"
    trainer = train_only(DATASETS[run.dataset][0], run.fold, name, run.plans, torch.device(device_name))
    segmenter = Segmenter.load(trainer.output_folder, device=device_name)
    raw = find_dataset("nnUNet_raw", DATASETS[run.dataset][0])
    minutes, records = _training_minutes(trainer), []
    for case in official_test_cases(raw) if run.on_test else held_out_cases(raw, run.fold):
        mask, probabilities = segmenter.segment(case.image)
        records.append(record(case, mask, afterwards="connect", minutes=minutes))
        records.append(record(case, probabilities > 0.5, afterwards="nothing", minutes=minutes))
    write_records(scores, records)


def _training_minutes(trainer: Any) -> float:
    """At the pace of the fastest epoch, so that a pause or another job does not count."""
    log = trainer.logger.get_checkpoint()
    seconds = np.subtract(log["epoch_end_timestamps"], log["epoch_start_timestamps"])
    return round(float(seconds.min()) * len(seconds) / 60, 1)
