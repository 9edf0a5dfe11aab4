"""The whole pipeline on generated images, inside one folder."""

import shutil
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from dataset_conversion.folder import convert_folder
from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.evaluation.pictures import error_picture
from nnunetv2_swinmamba.evaluation.report import write_report
from nnunetv2_swinmamba.evaluation.results import Evaluation
from nnunetv2_swinmamba.evaluation.scoring import evaluate_folders
from nnunetv2_swinmamba.files.images import read_image, to_display
from nnunetv2_swinmamba.files.masks import read_mask
from nnunetv2_swinmamba.inference.segmenter import Segmenter
from nnunetv2_swinmamba.training.plans import write_plans
from nnunetv2_swinmamba.workflows.nnunet_steps import (
    counting_epochs,
    nnunet_inside,
    plan_and_preprocess,
    train_only,
)
from nnunetv2_swinmamba.workflows.predicting import Request, predict_files
from nnunetv2_swinmamba.workflows.synthetic import write_angiograms

PICTURE = "demo.png"
_DATASET_ID = 1
_SIDE = 128
_LOG = "swinmamba-demo.log"
_SCHEDULE = {"epochs": 5, "iterations": 50, "batch_size": 1, "validation_iterations": 2}


def _clear_earlier_demo(folder: Path) -> None:
    if folder.exists() and any(folder.iterdir()) and not (folder / _LOG).exists():
        raise InputError(f"{folder} is not empty. Give the demo a folder of its own.")
    own = [
        *(folder.glob("nnUNet_*/Dataset001_Demo")),
        *(folder / name for name in ("training", "unseen", "predictions")),
    ]
    for path in filter(Path.exists, own):
        shutil.rmtree(path)


def run_demo(folder: Path, device: torch.device, announce: Callable[[str], None]) -> Evaluation:
    folder = folder.resolve()
    _clear_earlier_demo(folder)
    with nnunet_inside(folder), (folder / _LOG).open("w", encoding="utf-8") as log:
        announce("1/4 Generating and converting vessel images")
        convert_folder(*write_angiograms(folder / "training", 30, _SIDE, seed=0), _DATASET_ID, "Demo")
        images, labels = write_angiograms(folder / "unseen", 6, _SIDE, seed=1)
        announce("2/4 Planning and preprocessing with nnU-Net")
        with redirect_stdout(log):
            plan_and_preprocess(_DATASET_ID)
        write_plans(_DATASET_ID, "demo", _SCHEDULE)
        announce(f"3/4 Training on {device} (the first run also compiles the kernels)")
        with counting_epochs(log, _SCHEDULE["epochs"]):
            trainer = train_only(_DATASET_ID, 0, "nnUNetTrainerSWinMamba", "demo", device)
        announce("4/4 Segmenting unseen images")
        segmenter = Segmenter.load(trainer.output_folder, device=device)
        predict_files(segmenter, [images], folder / "predictions", Request())
    masks = folder / "predictions" / "masks"
    evaluation = evaluate_folders(masks, labels, images=images)
    write_report(evaluation, folder / "report", "SWinMamba demo")
    _save_picture(images, labels, masks, folder / PICTURE)
    return evaluation


def _save_picture(images: Path, labels: Path, masks: Path, path: Path) -> None:
    columns = []
    for file in sorted(images.iterdir()):
        image = read_image(file)
        errors = error_picture(read_mask(masks / file.name), read_mask(labels / file.name), image)
        columns.append(
            np.vstack([np.pad(part, ((2, 2), (2, 2), (0, 0))) for part in (to_display(image), errors)])
        )
    Image.fromarray(np.hstack(columns).repeat(2, 0).repeat(2, 1)).save(path)
