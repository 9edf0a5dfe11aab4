"""Training and scoring the runs behind the tables. Each goes on where it stopped."""

import argparse
import os
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

from held_out import SCORES, held_out_cases, score_afterwards, write_records

from dataset_conversion.arcade import convert_arcade
from dataset_conversion.chase_db1 import convert_chase_db1
from dataset_conversion.dca1 import convert_dca1
from nnunetv2_swinmamba.files.nnunet_folders import dataset_folders, find_dataset

# The id, the folder in SWINMAMBA_DATA, and the converter.
DATASETS = {
    "dca1": (1, "DCA1", convert_dca1),
    "chase": (2, "CHASEDB1", convert_chase_db1),
    "arcade": (3, "ARCADE", convert_arcade),
}


class Run(NamedTuple):
    dataset: str
    fold: int
    plans: str
    settings: dict[str, Any]
    trainer_suffix: str = ""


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

    number, source, convert = DATASETS[run.dataset]
    if not dataset_folders("nnUNet_raw", number):
        convert(Path(os.environ["SWINMAMBA_DATA"], source), number)
    plan_and_preprocess(number)
    write_plans(number, run.plans, run.settings)


def train_and_score(run: Run, scores: Path, device_name: str) -> None:
    import torch

    from nnunetv2_swinmamba import Segmenter
    from nnunetv2_swinmamba.workflows.nnunet_steps import train_only

    name = f"nnUNetTrainerSWinMamba{run.trainer_suffix}"
    trainer = train_only(DATASETS[run.dataset][0], run.fold, name, run.plans, torch.device(device_name))
    segmenter = Segmenter.load(trainer.output_folder, device=device_name, connect=False)
    cases = held_out_cases(find_dataset("nnUNet_raw", DATASETS[run.dataset][0]), run.fold)
    records = [row for case in cases for row in score_afterwards(case, *segmenter.segment(case.image))]
    write_records(scores, records)
