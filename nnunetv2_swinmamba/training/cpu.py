"""Staying within a small machine's cores."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import torch
from joblib import cpu_count
from nnunetv2.evaluation.evaluate_predictions import compute_metrics_on_folder
from nnunetv2.inference.export_prediction import export_prediction_from_logits
from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer

WORKERS_VARIABLE = "nnUNet_n_proc_DA"


def limit_threads() -> None:
    """`-device cpu` takes every core of the machine, whatever the user or the cluster allows."""
    requested = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    allowed = (
        int(requested) if requested.isdecimal() and int(requested) else cpu_count(only_physical_cores=True)
    )
    torch.set_num_threads(min(allowed, torch.get_num_threads()))


@contextmanager
def augmentation_workers(count: int | str) -> Iterator[None]:
    """nnU-Net takes this number from the environment alone."""
    before = os.environ.get(WORKERS_VARIABLE)
    os.environ[WORKERS_VARIABLE] = str(count)
    try:
        yield
    finally:
        if before is None:
            del os.environ[WORKERS_VARIABLE]
        else:
            os.environ[WORKERS_VARIABLE] = before


def without_augmentation_workers() -> AbstractContextManager[None]:
    """The network has the cores, and a crop takes far less time than a step. The user's own choice stands."""
    return augmentation_workers(os.environ.get(WORKERS_VARIABLE, 0))


def validate_without_workers(trainer: nnUNetTrainer, save_probabilities: bool) -> None:
    """The files of nnU-Net's final validation, which always starts two pools of eight processes."""
    trainer.set_deep_supervision_enabled(False)
    trainer.network.eval()
    predictor = nnUNetPredictor(device=trainer.device, allow_tqdm=False)
    plans, configuration, labels = trainer.plans_manager, trainer.configuration_manager, trainer.label_manager
    predictor.manual_initialization(
        trainer.network, plans, configuration, None, trainer.dataset_json, type(trainer).__name__,
        trainer.inference_allowed_mirroring_axes,
    )  # fmt: skip
    folder = Path(trainer.output_folder, "validation")
    folder.mkdir(exist_ok=True)
    cases = trainer.get_tr_and_val_datasets()[1]
    for case in cases.identifiers:
        trainer.print_to_log_file(f"predicting {case}")
        image, _, _, properties = cases.load_case(case)
        logits = predictor.predict_sliding_window_return_logits(torch.tensor(image[:]))
        export_prediction_from_logits(
            logits, properties, configuration, plans, trainer.dataset_json, str(folder / case),
            save_probabilities, num_threads_torch=torch.get_num_threads(),
        )  # fmt: skip
    metrics = compute_metrics_on_folder(
        str(Path(trainer.preprocessed_dataset_folder_base, "gt_segmentations")),
        str(folder),
        str(folder / "summary.json"),
        plans.image_reader_writer_class(),
        trainer.dataset_json["file_ending"],
        labels.foreground_regions if labels.has_regions else labels.foreground_labels,
        labels.ignore_label,
        num_processes=1,
    )
    dice = metrics["foreground_mean"]["Dice"]
    trainer.logger.log_summary("final_val/foreground_dice", dice)
    trainer.print_to_log_file("Mean Validation Dice: ", dice)
