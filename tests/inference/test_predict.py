import json
import os
import re
import shutil

import numpy as np
import pytest
import SimpleITK
import torch
from commands import edited_json, files_limited_to, snapshot, swinmamba
from nnunetv2.utilities.get_network_from_plans import get_network_from_plans
from PIL import Image
from saved_forms import turned, with_palette

from nnunetv2_swinmamba import Segmenter
from nnunetv2_swinmamba.inference.view import View
from nnunetv2_swinmamba.inference.windows import windows_in_image
from nnunetv2_swinmamba.models import loading as models
from nnunetv2_swinmamba.results.pictures import overlay

CHECKPOINT = "fold_0/checkpoint_final.pth"


def pixels(path):
    return np.asarray(Image.open(path))


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def edit_checkpoint(model, edit):
    checkpoint = torch.load(model / CHECKPOINT, weights_only=False)
    edit(checkpoint)
    torch.save(checkpoint, model / CHECKPOINT)


def test_every_kind_of_result_is_written(model, unseen, tmp_path):
    out = tmp_path / "out"
    options = "--probabilities", "--windows", "--overlays", "full"
    assert "model (fold 0)" in swinmamba("predict", unseen, "-m", model, "-o", out, *options)
    for kind in ("masks", "overlays", "probabilities", "windows"):
        assert names(out / kind) == names(unseen)
    mask, probabilities = Segmenter.load(model).segment(pixels(unseen / "tree00.png"))
    assert mask.shape == (100, 100) and mask.any()
    assert np.array_equal(pixels(out / "masks/tree00.png"), 255 * mask)
    np.testing.assert_allclose(pixels(out / "probabilities/tree00.png") / 65535, probabilities, atol=1e-5)
    assert np.array_equal(np.ptp(pixels(out / "overlays/tree00.png"), axis=2) > 0, mask)
    assert np.ptp(pixels(out / "windows/tree00.png"), axis=2).any()
    record = json.loads((out / "records/tree00.json").read_text())
    assert record["run"]["model"]["folds"] == ["0"]
    assert record["run"]["versions"]["torch"] == torch.__version__.partition("+")[0]
    assert record["source"] == str(unseen / "tree00.png")


def test_windows_are_drawn_where_the_network_samples(model):
    segmenter = Segmenter.load(model)
    offsets = segmenter.model.networks["0"].encoder[1][-1].tokenizer.offsets
    offsets.weight.data.zero_()
    offsets.bias.data.fill_(50)
    corners, side = windows_in_image(segmenter, np.pad(np.ones((48, 48), np.uint8), ((5, 0), (7, 0))), View())
    assert side == 16
    assert corners[1, :, 4].tolist() == [[5, 23], [5, 23]]
    assert corners[1, :, 0].tolist() == [[5 - 16, 23 + 16], [5 + 16, 23 - 16]]


def test_saved_forms_and_cine_frames_give_the_clean_files_mask(model, unseen, tmp_path):
    image = pixels(unseen / "tree00.png")
    Image.fromarray(image).convert("RGBA").save(unseen / "colour é.TIF")
    Image.fromarray(image.astype(np.uint16) * 16).save(unseen / "twelve.bits.png")
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(np.stack([image, image])), str(unseen / "run.dcm"))
    swinmamba("predict", unseen, "-m", model, "-o", tmp_path / "out")
    for name in ("colour é", "twelve.bits", "run_frame001", "run_frame002"):
        assert np.array_equal(
            pixels(tmp_path / f"out/masks/{name}.png"), pixels(tmp_path / "out/masks/tree00.png")
        )


@pytest.mark.parametrize("image", [np.zeros((30, 20)), np.full((1, 1, 3), 9), np.eye(3, 200, dtype=bool)])
def test_degenerate_images_give_a_mask_of_their_size(model, image):
    assert Segmenter.load(model)(image).shape == image.shape[:2]


def test_a_bad_file_is_named_and_the_others_are_finished(model, unseen, tmp_path):
    (unseen / "cut.png").write_bytes((unseen / "tree00.png").read_bytes()[:500])
    assert "cut.png" in swinmamba("predict", unseen, "-m", model, "-o", tmp_path / "out", fails=True)
    assert names(tmp_path / "out/masks") == ["tree00.png", "tree01.png"]


def test_an_oversized_image_is_refused_by_its_header(model, tmp_path):
    (tmp_path / "huge.pgm").write_bytes(b"P5 11000 10000 255\n")
    output = swinmamba("predict", tmp_path / "huge.pgm", "-m", model, "-o", tmp_path / "out", fails=True)
    assert "huge.pgm: 11000×10000 pixels is over the limit" in output


@pytest.mark.parametrize("inside", ["out", "."])
def test_results_inside_the_input_folder_harm_nothing(model, unseen, inside):
    Image.open(unseen / "tree01.png").save(unseen / "tree00.jpg")
    inputs = snapshot(unseen)
    for _ in range(2):
        swinmamba("predict", unseen, "-m", model, "-o", unseen / inside)
        assert len(names(unseen / inside / "masks")) == 3
    assert inputs.items() <= snapshot(unseen).items()
    mask = unseen / inside / "masks/tree01.png"
    assert "where the results go" in swinmamba(
        "predict", mask, "-m", model, "-o", unseen / inside, fails=True
    )


def test_earlier_results_are_replaced_only_on_request(model, unseen, tmp_path):
    out = tmp_path / "out"
    command = "predict", unseen, "-m", model, "-o", out
    swinmamba(*command, "--probabilities")
    before = {path: path.read_bytes() for path in out.glob("*/*.png")}
    assert "other settings" in swinmamba(*command, "--tile-step", 0.9, fails=True)
    shutil.copy(unseen / "tree01.png", unseen / "tree00.png")
    assert "--overwrite" in swinmamba(*command, fails=True)
    assert {path: path.read_bytes() for path in out.glob("*/*.png")} == before
    swinmamba(*command, "--overwrite")
    assert np.array_equal(pixels(out / "masks/tree00.png"), pixels(out / "masks/tree01.png"))
    assert names(out / "probabilities") == ["tree01.png"]


def test_the_users_own_masks_are_never_replaced(model, unseen, tmp_path):
    labels = shutil.copytree(unseen, tmp_path / "out" / "masks")
    before = snapshot(labels)
    output = swinmamba("predict", unseen, "-m", model, "-o", labels.parent, "--overwrite", fails=True)
    assert "not a result of ours" in output
    assert snapshot(labels) == before


def test_no_mask_comes_from_nan(model, unseen, tmp_path):
    edit_checkpoint(
        model, lambda checkpoint: checkpoint["network_weights"]["head.seg_layers.bias"].fill_(torch.nan)
    )
    assert "not finite" in swinmamba("predict", unseen, "-m", model, "-o", tmp_path / "out", fails=True)
    assert not list(tmp_path.glob("out/masks/*"))


def test_an_export_predicts_alike_without_unpickling(model, unseen, tmp_path, monkeypatch):
    image, original = pixels(unseen / "tree00.png"), Segmenter.load(model / "fold_0")
    swinmamba("export", model, "-o", tmp_path / "shipped/exact")
    swinmamba("export", model, "-o", tmp_path / "shipped/small", "--float16")
    assert names(tmp_path / "shipped/exact") == ["fold_0.safetensors", "model.json"]
    assert "not an empty folder" in swinmamba("export", model, "-o", unseen, fails=True)
    monkeypatch.delattr(torch, "load")
    monkeypatch.setattr(models, "SHIPPED_MODELS", tmp_path / "shipped")
    expected = original.segment(image).probabilities
    assert np.array_equal(Segmenter.load(tmp_path / "shipped/exact").segment(image).probabilities, expected)
    np.testing.assert_allclose(Segmenter.load("small").segment(image).probabilities, expected, atol=0.02)
    with edited_json(tmp_path / "shipped/exact/model.json") as manifest:
        manifest["format_version"] += 1
    assert "Upgrade" in swinmamba("predict", unseen, "-m", "exact", "-o", tmp_path / "out", fails=True)


def test_an_export_with_a_field_diameter_scales_what_it_is_given(model, unseen, tmp_path):
    image = pixels(unseen / "tree00.png")
    swinmamba("export", model, "-o", tmp_path / "round", "--field-diameter", 200)
    assert "greater than or equal to 100" in swinmamba(
        "export", model, "-o", tmp_path / "no", "--field-diameter", 0, fails=True
    )
    plain, scaling = Segmenter.load(model), Segmenter.load(tmp_path / "round", field_diameter=400)
    assert plain.model.digest() != scaling.model.digest()
    enlarged = np.asarray(Image.fromarray(image).resize((200, 200), Image.Resampling.LANCZOS))
    assert (scaling(enlarged) == plain(image).repeat(2, 0).repeat(2, 1)).mean() > 0.95
    assert windows_in_image(scaling, enlarged, scaling.examine([enlarged])[0].view)[1] == 2 * 16
    command = "predict", unseen, "-o", tmp_path / "out", "-m"
    assert "tree00.png: no round field" in swinmamba(*command, tmp_path / "round", fails=True)
    assert "needs no field diameter" in swinmamba(*command, model, "--field-diameter", 200, fails=True)


def test_a_stock_nnunet_model_loads_and_exports(model, trained, unseen, tmp_path):
    shutil.copy(trained / "nnUNet_preprocessed/Dataset001_Trees/nnUNetPlans.json", model / "plans.json")
    with edited_json(model / "plans.json") as plans:
        architecture = plans["configurations"]["2d"]["architecture"]
        architecture["arch_kwargs"]["features_per_stage"] = 4
    stock = get_network_from_plans(*architecture.values(), 1, 2, deep_supervision=True)
    edit_checkpoint(model, lambda checkpoint: checkpoint.update(network_weights=stock.state_dict()))
    swinmamba("export", model, "-o", tmp_path / "exported")
    first, second = (
        Segmenter.load(m).segment(pixels(unseen / "tree00.png")) for m in (model, tmp_path / "exported")
    )
    assert np.array_equal(first.probabilities, second.probabilities)
    assert "no serpentine windows" in swinmamba(
        "predict", unseen, "-m", model, "-o", tmp_path / "o", "--windows", fails=True
    )


def test_a_checkpoint_cannot_run_code(model, unseen, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    edit_checkpoint(model, lambda checkpoint: checkpoint.update(logging=MakesFolder()))
    assert "could run code" in swinmamba("predict", unseen, "-m", model, "-o", tmp_path / "out", fails=True)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "change",
    [
        {
            "architecture": {
                "network_class_name": "builtins.print",
                "arch_kwargs": {},
                "_kw_requires_import": [],
            }
        },
        {"resampling_fn_data": "print"},
        {"normalization_schemes": ["print"]},
    ],
)
def test_plans_cannot_name_code(model, unseen, tmp_path, change):
    with edited_json(model / "plans.json") as plans:
        plans["configurations"]["2d"] |= change
    assert "name code" in swinmamba("predict", unseen, "-m", model, "-o", tmp_path / "out", fails=True)


def test_unusable_models_and_options_are_explained(model, unseen, tmp_path):
    def refusal(*options):
        return swinmamba("predict", unseen, "-o", tmp_path / "out", *options, fails=True)

    assert f"Models inside it: {model}" in refusal("-m", model.parent)
    assert "finished folds 0, not 3" in refusal("-m", model, "-f", 3)
    assert "not a device" in refusal("-m", model, "--device", "gpu")
    assert "tile step" in refusal("-m", model, "--tile-step", 2)
    with edited_json(model / "dataset.json") as dataset:
        dataset["labels"]["any"] = [1, 2]
    assert "regions, or not the numbers from 0 on. Use nnUNetv2_predict" in refusal("-m", model)
    whole = (model / CHECKPOINT).read_bytes()
    for length in (0, 100, len(whole) // 2):
        (model / CHECKPOINT).write_bytes(whole[:length])
        assert "damaged" in refusal("-m", model)
    assert not (tmp_path / "out").exists()


def test_a_pillow_image_and_a_path_give_the_files_mask(model, unseen):
    segmenter, image = Segmenter.load(model), pixels(unseen / "tree00.png")
    shuffle = np.random.default_rng(0).permutation(256)
    with_palette(unseen / "palette.png", np.argsort(shuffle)[image], np.repeat(shuffle, 3))
    turned(unseen / "turned.png", image, 6)
    turned(unseen / "turned.tif", image, 6)
    for path in (unseen / name for name in ("palette.png", "turned.png", "turned.tif")):
        for picture in (Image.open(path), path, str(path)):
            assert np.array_equal(segmenter(picture), segmenter(image))


def test_an_image_that_memory_does_not_suffice_for_is_named_and_the_others_are_finished(
    model, unseen, tmp_path, monkeypatch
):
    Image.open(unseen / "tree00.png").resize((120, 120)).save(unseen / "large for numpy.png")
    Image.open(unseen / "tree00.png").resize((130, 130)).save(unseen / "large for torch.png")
    examine, allocators = Segmenter.examine, {120: np.empty, 130: torch.empty}

    def segment_in_little_memory(segmenter, images, force):
        side = len(images[0])
        return allocators[side](2**58) if side in allocators else examine(segmenter, images, force)

    monkeypatch.setattr(Segmenter, "examine", segment_in_little_memory)
    output = swinmamba("predict", unseen, "-m", model, "-o", tmp_path / "out", fails=True)
    assert re.search(r"numpy.png: .*memory.*\n.*torch.png: .*memory", output)
    assert names(tmp_path / "out/masks") == ["tree00.png", "tree01.png"]


def test_an_export_to_a_full_disk_says_so_and_can_be_repeated(model, tmp_path):
    with files_limited_to(5000):
        output = swinmamba("export", model, "-o", tmp_path / "exported", fails=True)
    assert re.fullmatch(r"Error: .*File too large.*fold_0.safetensors'\n", output)
    swinmamba("export", model, "-o", tmp_path / "exported")


@pytest.mark.parametrize(
    "change",
    [
        {"folds": 0},
        {"field_diameter": "wide"},
        {"field_diamter": 900},
        {"description": {}},
        {"connection": {"bridge": 1}},
        {"outputs": [{"name": "disc", "role": "region"}]},
    ],
)
def test_a_fault_in_the_manifest_is_named(model, unseen, tmp_path, change):
    swinmamba("export", model, "-o", tmp_path / "exported")
    with edited_json(tmp_path / "exported/model.json") as manifest:
        manifest |= change
    assert next(iter(change)) in swinmamba(
        "predict", unseen, "-m", tmp_path / "exported", "-o", tmp_path / "out", fails=True
    )


def test_the_manifest_sets_the_connections_limits(model, unseen, tmp_path):
    swinmamba("export", model, "-o", tmp_path / "exported")
    with edited_json(tmp_path / "exported/model.json") as manifest:
        manifest["connection"] = {"bridge_cost": 0, "island_pixels": 0}
    image = np.random.default_rng(0).integers(0, 256, (100, 100), np.uint8)
    unconnected = Segmenter.load(model, connect=False)(image)
    assert not np.array_equal(Segmenter.load(model)(image), unconnected)
    assert np.array_equal(Segmenter.load(tmp_path / "exported")(image), unconnected)


def test_an_unfinished_run_predicts_on_request(model, unseen, tmp_path):
    (model / CHECKPOINT).unlink()
    command = "predict", unseen, "-m", model, "-o", tmp_path / "out"
    assert "--checkpoint best" in swinmamba(*command, fails=True)
    swinmamba(*command, "--checkpoint", "best")
    assert names(tmp_path / "out/masks") == names(unseen)


def test_added_pixels_have_their_own_colour():
    mask = np.array([[False, True, True]])
    picture = overlay(np.zeros((1, 3), np.uint8), mask, np.array([[False, False, True]]))
    assert np.asarray(picture).tolist() == [[[0, 0, 0], [0, 165, 165], [255, 0, 255]]]
