"""Arteries and veins, from a folder of coloured labels to every result."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from commands import TINY, VARIABLES, edited_json, read_table, swinmamba
from PIL import Image

from nnunetv2_swinmamba import Segmenter
from nnunetv2_swinmamba.workflows.synthetic import generate_angiogram

CLASSES = "--classes", "artery=#ff0000,vein=#0000ff"


@pytest.fixture(scope="module")
def root(tmp_path_factory, quick_planning):
    """Arteries are bright here and veins dark, so a few steps tell them apart."""
    root, rng, threads = tmp_path_factory.mktemp("classes"), np.random.default_rng(0), torch.get_num_threads()
    for number in range(4):
        labels = np.select([generate_angiogram(rng, 64)[1] for _ in range(2)], [1, 2])
        image = np.array([128, 190, 60])[labels] + rng.normal(0, 8, labels.shape)
        for kind, pixels in (
            ("images", image),
            ("labels", np.array([(0, 0, 0), (255, 0, 0), (0, 0, 255)])[labels]),
        ):
            (root / kind).mkdir(exist_ok=True)
            Image.fromarray(pixels.astype(np.uint8)).save(root / kind / f"eye{number}.png")
    settings = (
        f"--set={key}={value}" for key, value in (TINY | {"epochs": 1, "local_contrast": True}).items()
    )
    with pytest.MonkeyPatch.context() as patch:
        for variable in VARIABLES:
            patch.setenv(variable, str(root / variable))
        swinmamba(
            "convert",
            "folder",
            root / "images",
            root / "labels",
            "-d",
            1,
            "--name",
            "Eyes",
            "--folds",
            2,
            *CLASSES,
        )
        swinmamba("crossval", "-d", 1, "--plans", "tiny", "--report", root / "crossval", *settings)
    torch.set_num_threads(threads)
    swinmamba("export", next(root.glob("nnUNet_results/*/*")), "-o", root / "model")
    return root


def test_crossval_scores_each_class(root):
    classes = json.loads((root / "crossval/scores.json").read_text())["classes"]
    assert list(classes) == ["artery", "vein"]
    assert all(scores["over_folds"]["mean"]["dice"] > 0.7 for scores in classes.values())
    assert "vein: Mean over folds" in (root / "crossval/report.html").read_text(encoding="utf-8")


def test_predict_evaluate_and_measure_keep_the_classes_apart(root, tmp_path):
    out = tmp_path / "out"
    swinmamba("predict", root / "images", "-m", root / "model", "-o", out, "--measure", "--probabilities")
    assert set(np.unique(Image.open(out / "masks/eye0.png"))) == {0, 1, 2}
    assert [row["class"] for row in read_table(out / "images.csv")] == ["artery", "vein"] * 4
    for classes, is_right in (
        (CLASSES[1], True),
        ("vein=blue,artery=red", True),
        ("artery=blue,vein=red", False),
    ):
        swinmamba("evaluate", out, root / "labels", "--classes", classes, "--report", tmp_path / "report")
        case = read_table(tmp_path / "report/cases.csv")[0]
        assert float(case["dice"]) > 0.7
        assert (float(case["artery_dice"]) > 0.7) == is_right
    for masks in ((out,), (root / "labels", *CLASSES)):
        swinmamba("measure", *masks, "-o", tmp_path / "measured")
        assert {row["class"] for row in read_table(tmp_path / "measured/segments.csv")} == {"artery", "vein"}


def test_a_region_is_neither_connected_nor_thinned(root, tmp_path):
    swinmamba("export", root / "model", "-o", model := tmp_path / "model", "--region", "vein")
    with edited_json(model / "model.json") as manifest:
        assert manifest["outputs"] == [{"name": "artery", "role": "tree"}, {"name": "vein", "role": "region"}]
        manifest["connection"] = {"island_pixels": 10**6, "island_share": 1, "sure": 2}  # one piece is kept
    image = (
        np.random.default_rng(0)
        .choice(np.uint8([128, 128, 128, 190, 60]), (16, 16))
        .repeat(4, 0)
        .repeat(4, 1)
    )
    found, connected = (Segmenter.load(model, connect=connect)(image) for connect in (False, True))
    assert np.array_equal(connected == 2, found == 2) and (found == 2).any()
    assert not np.array_equal(connected == 1, found == 1)
    swinmamba("predict", root / "images/eye0.png", "-m", model, "-o", tmp_path / "out", "--measure")
    artery, vein = read_table(tmp_path / "out/images.csv")
    assert artery["length"] and vein["area"] and not vein["length"]
    assert "the classes are artery, vein" in swinmamba(
        "export", model, "-o", "no", "--region", "disc", fails=True
    )


def test_onnx_gives_our_probabilities_at_any_size(root, tmp_path, monkeypatch):
    monkeypatch.setattr("nnunetv2_swinmamba.ops.precision.has_fast_bfloat16", lambda _: False)
    swinmamba("export", root / "model", "-f", 0, "-o", file := tmp_path / "eyes.onnx")
    exported, session = onnx.load(file), onnxruntime.InferenceSession(file)
    assert {node.domain for node in exported.graph.node} == {""}
    assert b"site-packages" not in file.read_bytes()
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == [
        "background",
        "artery",
        "vein",
    ]
    image, segmenter = (
        np.asarray(Image.open(root / "images/eye0.png")),
        Segmenter.load(root / "model", folds=[0]),
    )
    for pixels in (image[:21, :45], np.pad(image, ((7, 0), (3, 52)))):
        (probabilities,) = session.run(None, {"image": pixels[None, None].astype(np.float32)})
        np.testing.assert_allclose(probabilities[0], segmenter.segment(pixels).probabilities, atol=1e-3)
    assert "exists" in swinmamba("export", root / "model", "--onnx", "-o", file, fails=True)
