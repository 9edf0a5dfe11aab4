"""Training and scoring one row of the accuracy table."""

import os
from pathlib import Path

import numpy as np
import torch
from held_out import held_out_cases, score_afterwards, write_records
from nnunetv2.run.run_training import get_trainer_from_args, maybe_load_checkpoint
from torch.backends.cpu import get_cpu_capability

from dataset_conversion.chase_db1 import convert_chase_db1
from dataset_conversion.dca1 import convert_dca1
from nnunetv2_swinmamba import Segmenter
from nnunetv2_swinmamba.files.nnunet_folders import dataset_folders, find_dataset
from nnunetv2_swinmamba.training.plans import write_plans
from nnunetv2_swinmamba.workflows.nnunet_steps import plan_and_preprocess

FOLD, PLANS = 0, "cpu"
SCHEDULE = {"epochs": 12, "batch_size": 1}
DATASETS = {
    "dca1": (1, "DCA1", convert_dca1, {}),
    "chase": (2, "CHASEDB1", convert_chase_db1, {"local_contrast": True}),
}
TRAINER_SUFFIXES = {
    "swinmamba": "",
    "baseline": "_Baseline",
    "m1": "_M1",
    "m2": "_M2",
    "m3": "_M3",
    "stock-network": "_StockNetwork",
    "stock-trainer": "_StockTrainer",
    "centre-line": "",
}
# Rows with settings of their own, and so with plans that are named after them.
ROW_SETTINGS = {
    "centre-line": {"skeleton_recall": 0.2},
    # Its rate falls only between epochs, so many short ones come closest to its usual thousand.
    "stock-trainer": {"epochs": 60, "iterations": 50, "validation_iterations": 2},
}


def prepare(dataset: str) -> None:
    number, source, convert, settings = DATASETS[dataset]
    if not dataset_folders("nnUNet_raw", number):
        convert(Path(os.environ["SWINMAMBA_DATA"], source), number)
    plan_and_preprocess(number)
    write_plans(number, PLANS, SCHEDULE | settings)
    for row, changes in ROW_SETTINGS.items():
        write_plans(number, row, SCHEDULE | settings | changes)


def train_and_score(dataset: str, row: str, scores: Path, device_name: str) -> None:
    number, device = DATASETS[dataset][0], torch.device(device_name)
    name = f"nnUNetTrainerSWinMamba{TRAINER_SUFFIXES[row]}"
    plans = row if row in ROW_SETTINGS else PLANS
    trainer = get_trainer_from_args(str(number), "2d", FOLD, name, plans, True, device)
    folder = Path(trainer.output_folder)
    maybe_load_checkpoint(trainer, True, False)
    if not (folder / "checkpoint_final.pth").exists():
        trainer.run_training()
    log = trainer.logger.get_checkpoint()
    # The median, since an epoch that was continued is timed only from there.
    epoch_seconds = np.median(np.subtract(log["epoch_end_timestamps"], log["epoch_start_timestamps"]))
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else get_cpu_capability()
    timing = {"training_minutes": round(epoch_seconds * trainer.num_epochs / 60), "hardware": hardware}
    segmenter = Segmenter.load(folder, device=device, connect=False)
    cases = held_out_cases(find_dataset("nnUNet_raw", number), FOLD)
    records = [row for case in cases for row in score_afterwards(case, *segmenter.segment(case.image))]
    write_records(scores, [record | timing for record in records])
