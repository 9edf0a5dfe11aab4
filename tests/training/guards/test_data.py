import os
import shutil

import pytest
from commands import TINY, swinmamba
from nnunetv2.experiment_planning.plan_and_preprocess_api import preprocess
from PIL import Image
from trainers import PREPROCESSED, RAW, brief, trainer


def corrected(path):
    """With its old time, as after unzipping or `cp -p`."""
    times = path.stat()
    Image.open(path).transpose(Image.Transpose.FLIP_TOP_BOTTOM).save(path)
    os.utime(path, (times.st_atime, times.st_mtime))


@pytest.mark.parametrize("file", ["labelsTr/tree02.png", "imagesTr/tree02_0000.png"])
def test_raw_files_that_changed_after_preprocessing_are_refused(workspace, file):
    corrected(workspace / RAW / file)
    with pytest.raises(
        SystemExit, match=r"changed since it was preprocessed: tree02\. Run `nnUNetv2_plan_and"
    ):
        brief()
    assert "tree02" in swinmamba("crossval", "-d", 1, "--plans", "brief", "--device", "cpu", fails=True)


def test_a_removed_case_is_refused(workspace):
    (workspace / RAW / "imagesTr/tree02_0000.png").unlink()
    with pytest.raises(SystemExit, match="preprocessed: tree02"):
        brief()


def test_a_file_saved_again_with_the_same_pixels_is_the_same_data(workspace):
    Image.open(workspace / RAW / "labelsTr/tree02.png").save(
        workspace / RAW / "labelsTr/tree02.png", compress_level=0
    )
    assert trainer(resume=True).current_epoch == TINY["epochs"]


def test_after_preprocessing_again_a_new_experiment_trains_and_the_old_one_is_refused(workspace):
    label = workspace / RAW / "labelsTr/tree02.png"
    corrected(label)
    preprocess([1], configurations=["2d"], num_processes=[1])
    with pytest.raises(SystemExit, match="the images or labels of tree02"):
        trainer(1)
    brief().run_training()
    assert (workspace / PREPROCESSED / "gt_segmentations/tree02.png").read_bytes() == label.read_bytes()


def test_training_needs_no_raw_data(workspace):
    shutil.rmtree(workspace / RAW)
    assert trainer(resume=True).current_epoch == TINY["epochs"]
