"""The plugin through nnU-Net's own commands."""

import json
import shutil
import subprocess

import numpy as np
import torch
from commands import MODEL, TRAINER, process, run, swinmamba, train_command
from PIL import Image

from nnunetv2_swinmamba import Segmenter


def test_training_logs_its_back_end_and_time_and_describes_the_model(trained):
    log = (trained / "training.log").read_text()
    assert "back end: numba" in log
    assert "Expected training time" in log
    configuration = json.loads((trained / MODEL / "plans.json").read_text())["configurations"]["2d"]
    assert (configuration["patch_size"], configuration["batch_size"]) == ([48, 48], 2)
    assert configuration["architecture"]["arch_kwargs"]["string_length"] == 9
    assert configuration["swinmamba"]["settings"]["widths"] == [8, 16]


def test_a_killed_run_resumes_and_the_model_ships_and_predicts(workspace):
    with subprocess.Popen(**process(*train_command(1))) as training:
        log = workspace / MODEL / "fold_1"
        while training.poll() is None and not (log / "checkpoint_latest.pth").exists():
            try:
                training.wait(0.02)
            except subprocess.TimeoutExpired:
                continue
        training.kill()
    assert not (log / "checkpoint_final.pth").exists()
    resumed = run(*train_command(1, "--c", "--npz"))
    assert "Epoch 0" not in resumed
    whole, pieced = (
        torch.load(workspace / MODEL / fold / "checkpoint_final.pth", weights_only=False)
        for fold in ("fold_0", "fold_1")
    )
    assert pieced["logging"]["lrs"] == whole["logging"]["lrs"]
    assert pieced["optimizer_state"]["state"][0]["step"] == 80

    run(*train_command(0, "--val", "--npz"))
    assert len(list((workspace / MODEL / "fold_0" / "validation").glob("*.npz"))) == 3
    selection = "-c", "2d", "-tr", TRAINER, "-p", "tiny", "-f", 0, 1
    run("nnUNetv2_find_best_configuration", 1, *selection, "-np", 1)
    assert (workspace / MODEL.parent / "inference_information.json").exists()
    run("nnUNetv2_export_model_to_zip", "-d", 1, "-o", workspace / "model.zip", *selection)
    shutil.rmtree(workspace / MODEL.parent)
    run("nnUNetv2_install_pretrained_model_from_zip", workspace / "model.zip")

    photos, ours, theirs = workspace / "unseen" / "images", workspace / "ours", workspace / "theirs"
    framed = np.pad(np.asarray(Image.open(photos / "tree00.png")), ((9, 0), (4, 30)))  # nnU-Net crops zeros
    Image.fromarray(framed).save(photos / "framed.pgm")
    swinmamba("convert", "images", photos, "-d", 1, "-o", workspace / "in")
    run(
        "nnUNetv2_predict", "-d", 1, *selection, "-i", workspace / "in", "-o", theirs, "-device", "cpu",
        "-npp", 1, "-nps", 1, "--save_probabilities",
    )  # fmt: skip
    same_settings = "--tile-step", 0.5, "--mirror", "--no-connect", "--device", "cpu"
    assert "fold 0, 1" in swinmamba("predict", photos, "-m", workspace / MODEL, "-o", ours, *same_settings)
    for name in ("tree00.png", "tree01.png", "framed.png"):
        expected = np.asarray(Image.open(theirs / name))
        assert 0 < expected.mean() < 0.5
        assert np.array_equal(Image.open(ours / "masks" / name), 255 * expected)
    segmenter = Segmenter.load(workspace / MODEL, device="cpu", tile_step=0.5, mirror=True)
    expected = np.load(theirs / "framed.npz")["probabilities"][1, 0]
    np.testing.assert_allclose(segmenter.segment(framed).probabilities, expected, atol=1e-3)

    (theirs / "framed.png").unlink()
    swinmamba("evaluate", theirs, workspace / "unseen" / "labels", "--json", workspace / "scores.json")
    assert json.loads((workspace / "scores.json").read_text())["mean"]["dice"] > 0.5
