from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from commands import TRAINER
from nnunetv2.training.dataloading.nnunet_dataset import nnUNetDatasetBlosc2
from trainers import PREPROCESSED, brief

from nnunetv2_swinmamba import Segmenter
from nnunetv2_swinmamba.files.json_files import write_json
from nnunetv2_swinmamba.training.defaults import TrainingData, settings_for


def settings(side, calibre=1, cases=20, channels=1, **chosen):
    configuration = {
        "normalization_schemes": ["ZScoreNormalization"] * channels,
        "median_image_size_in_voxels": [side, side],
    }
    return settings_for(configuration, SimpleNamespace(cases=range(cases), thin_calibre=calibre), chosen)


@pytest.mark.parametrize(
    ("channels", "side", "calibre", "expected"),
    [
        (1, 900, 1, (False, 0)),
        (3, 900, 1, (True, 0.2)),
        (3, 2300, 2, (False, 0.2)),
        (3, 2300, 7, (False, 0.2)),
    ],
)
def test_photographs_get_their_recipe_unasked(channels, side, calibre, expected):
    suited = settings(side, calibre, channels=channels)
    assert (suited.local_contrast, suited.skeleton_recall) == expected


@pytest.mark.parametrize(
    ("side", "calibre", "chosen", "expected"),
    [
        (512, 4.7, {}, (2, 512)),
        (1024, 9, {}, (4, 1024)),
        (1024, 5, {}, (2, 512)),
        (1024, 3, {}, (1, 256)),
        (300, 9, {}, (1, 256)),
        (512, 4.7, {"downscale": 1}, (1, 256)),
        (512, 1, {"downscale": 2}, (2, 512)),
        (512, 4.7, {"patch_size": 256}, (1, 256)),
        (1024, 9, {"patch_size": 512}, (2, 512)),
    ],
)
def test_only_large_images_of_wide_vessels_are_seen_smaller(side, calibre, chosen, expected):
    suited = settings(side, calibre, **chosen)
    assert (suited.downscale, suited.patch_size) == expected


@pytest.mark.parametrize(
    ("calibre", "cases", "expected"), [(5, 1000, "upright"), (5, 100, "nnunet"), (1, 1000, "nnunet")]
)
def test_only_many_whole_images_stay_upright(calibre, cases, expected):
    assert settings(512, calibre, cases).augmentation == expected


@pytest.mark.parametrize(("second", "expected"), [("vein", 3), ("ignore", 9)])
def test_the_thinnest_class_decides(tmp_path, second, expected):
    labels = np.zeros((1, 1, 60, 200), np.int16)
    labels[..., 10:19, 10:190], labels[..., 40:43, 10:60] = 1, 2
    (tmp_path / "2d").mkdir()
    nnUNetDatasetBlosc2.save_case(labels.astype(np.float32), labels, {}, str(tmp_path / "2d/case"))
    description = {"channel_names": {"0": "grey"}, "numTraining": 1, "file_ending": ".png"}
    write_json(tmp_path / "dataset.json", description | {"labels": {"background": 0, "artery": 1, second: 2}})
    assert TrainingData(tmp_path, {"data_identifier": "2d"}).thin_calibre == expected


def test_data_that_is_not_preprocessed_is_left_to_the_guard(workspace):
    assert TrainingData(workspace / PREPROCESSED, {"data_identifier": "absent"}).thin_calibre == 0


@pytest.mark.parametrize(
    ("name", "augmentation"), [(TRAINER, "angiogram"), (f"{TRAINER}_StockNetwork", "upright")]
)
def test_a_downscaled_upright_model_trains_validates_and_predicts(workspace, name, augmentation):
    training = brief(name, downscale=2, patch_size=64, augmentation=augmentation)
    training.run_training()
    training.perform_actual_validation()
    checkpoint = torch.load(Path(training.output_folder, "checkpoint_final.pth"), weights_only=False)
    assert checkpoint["inference_allowed_mirroring_axes"] is None
    assert Segmenter.load(training.output_folder).model.downscale == 2
    for options in ({}, {"mirror": True}):
        assert Segmenter.load(training.output_folder, **options)(np.eye(101, 75)).shape == (101, 75)


def test_each_gpu_gets_a_crop(monkeypatch):
    assert settings(300).batch_size == 1
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.distributed, "get_world_size", lambda: 4)
    assert (settings(300).batch_size, settings(300, batch_size=8).batch_size) == (4, 8)
