"""nnU-Net's commands as functions. They run in this process, so that killing it leaves no training behind."""

from pathlib import Path

import torch
from joblib import cpu_count
from nnunetv2.experiment_planning import plan_and_preprocess_api as planning
from nnunetv2.run.run_training import get_trainer_from_args, run_training

from dataset_conversion.json_files import read_json
from dataset_conversion.nnunet_folders import find_dataset
from nnunetv2_swinmamba.training.plans import STOCK_PLANS, plans_path


def plan_and_preprocess(dataset_id: int) -> None:
    """Does nothing if that has been done to the end."""
    cases = read_json(find_dataset("nnUNet_raw", dataset_id) / "dataset.json")["numTraining"]
    plans = plans_path(dataset_id, STOCK_PLANS)
    # nnU-Net copies the labels last.
    if plans and all(
        len(list(plans.parent.glob(files))) >= cases
        for files in ("gt_segmentations/*", f"{STOCK_PLANS}_2d/*.pkl")
    ):
        return
    workers = min(cpu_count(), 8, 1 + cases // 100)  # starting one costs as much as many pictures
    planning.extract_fingerprints([dataset_id], num_processes=workers, verbose=False)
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
            continue_training=not trained and any(folder.glob("checkpoint_*.pth")),
        )  # fmt: skip
    return folder
