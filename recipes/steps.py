"""What the recipes share. Each step is skipped if WORK already holds its result."""

import argparse
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dataset_conversion.prepared import write_prepared_dataset
from nnunetv2_swinmamba import Segmenter
from nnunetv2_swinmamba.files.nnunet_folders import dataset_folders
from nnunetv2_swinmamba.inference.devices import choose_device
from nnunetv2_swinmamba.models.export import export_model
from nnunetv2_swinmamba.models.loading import load_model
from nnunetv2_swinmamba.training.plans import write_plans
from nnunetv2_swinmamba.workflows.nnunet_steps import plan_and_preprocess, train_only

SETTINGS = {
    "body": "lean",
    "batch_size": 1,
    "downscale": 1,
    "oversampling": 0.33,
    "augmentation": "varied",
    "validation_iterations": 2,
}
# For round regions, which have no vessel for the blocks to follow. A sixth stage gives the reach.
SMALL_NETWORK = {"variant": "baseline", "widths": [16, 32, 48, 64, 64, 64]}

Cases = Iterator[tuple[str, np.ndarray, np.ndarray]]  # each a name, an image and its labels


def parser_for(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", metavar="WORK", type=Path, help="keeps the data, the runs and the model")
    parser.add_argument("--device")
    return parser


def prepare(
    dataset_id: int, name: str, cases: Iterable[tuple[str, np.ndarray, np.ndarray]], **description: Any
) -> None:
    if not dataset_folders("nnUNet_raw", dataset_id):
        write_prepared_dataset(cases, dataset_id, name, **description)
    plan_and_preprocess(dataset_id)


def mean_over_mirrors(teacher: Segmenter, image: np.ndarray) -> np.ndarray:
    """Its probabilities, which are steadier labels than those of one look."""
    mirrors = np.s_[:, :], np.s_[:, ::-1], np.s_[::-1, :], np.s_[::-1, ::-1]
    return np.mean([teacher.segment(image[mirror]).probabilities[..., *mirror] for mirror in mirrors], 0)


def train_and_export(
    dataset_id: int,
    settings: Mapping[str, Any],
    manifest: Mapping[str, Any],
    output: Path,
    device: str | None,
    start: Path | None = None,
) -> Path:
    """Returns `output`. The training begins with the weights of the model at `start`."""
    if not output.exists():
        write_plans(dataset_id, output.name, SETTINGS | dict(settings))
        trainer = train_only(
            dataset_id, "all", "nnUNetTrainerSWinMamba", output.name, choose_device(device), start
        )
        model = load_model(trainer.output_folder)
        export_model(replace(model, manifest=model.manifest.changed(**manifest)), output, float16=True)
    print(f"The model is in {output}")
    return output
