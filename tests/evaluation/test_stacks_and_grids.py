import numpy as np
import pytest
import tifffile
from commands import STORED, swinmamba
from PIL import Image
from placed_files import FINE, bar, save_nifti, save_reoriented

from nnunetv2_swinmamba import Segmenter

MODEL = STORED / "version4/exported"
RUN = np.stack([bar(), bar()[::-1], bar()[:, ::-1]])


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("predicted", "labels"):
        (tmp_path / name).mkdir()


def dice_by_case(scores):
    return {case["case"]: case["dice"] for case in scores["cases"]}


@pytest.mark.parametrize("masks", [bar(), RUN])
def test_masks_are_compared_in_space(tmp_path, evaluate, masks):
    prediction = save_nifti(tmp_path / "predicted/a.nii", masks)
    save_reoriented(prediction, tmp_path / "labels/a.nii", [(1, 1), (0, -1), (2, -1)])
    assert evaluate("predicted", "labels")[0]["mean"]["dice"] == 1


def test_the_image_says_how_a_label_lies_over_a_png(tmp_path, evaluate):
    Image.fromarray(bar()).save("predicted/a.png")
    save_reoriented(save_nifti(tmp_path / "images/a.nii", bar()), tmp_path / "labels/a.nii")
    assert evaluate("predicted", "labels", "--images", "images")[0]["mean"]["dice"] == 1


@pytest.mark.parametrize(
    ("label", "affine", "cause"), [(RUN, 2 * FINE, "another grid"), (RUN[:2], FINE, "in 3 frames")]
)
def test_masks_on_different_grids_are_refused(tmp_path, refusal, label, affine, cause):
    save_nifti(tmp_path / "predicted/a.nii", RUN)
    save_nifti(tmp_path / "labels/a.nii", label, affine)
    assert cause in refusal("predicted", "labels")


def test_stacks_are_scored_and_shown_by_frame(tmp_path, evaluate):
    save_nifti(tmp_path / "predicted/a.nii.gz", RUN[[0, 0, 2]])
    save_nifti(tmp_path / "images/a.nii", RUN)
    tifffile.imwrite("labels/a_mask.tif", RUN, photometric="minisblack")
    Image.new("L", (48, 40), 255).save("field.png")
    (tmp_path / "groups.csv").write_text("image;patient\na;Ada\n")
    options = (
        "--report",
        "report",
        "--images",
        "images",
        "--field-of-view",
        "field.png",
        "--groups",
        "groups.csv",
    )
    scores, _ = evaluate("predicted", "labels", *options)
    assert dice_by_case(scores) == {"a_frame001": 1, "a_frame002": 0, "a_frame003": 1}
    assert {case["group"] for case in scores["cases"]} == {"Ada"}
    assert (tmp_path / "report/report.html").read_text(encoding="utf-8").count("image/jpeg") == 3


@pytest.mark.parametrize("is_stack", [True, False])
def test_only_the_frames_that_somebody_labelled_are_scored(tmp_path, evaluate, is_stack):
    save_nifti(tmp_path / "predicted/a.nii", RUN)
    if is_stack:
        save_nifti(tmp_path / "labels/a.nii", RUN * np.uint8([0, 1, 0])[:, None, None])
    else:
        Image.fromarray(RUN[1]).save("labels/a_frame002.png")
    scores, output = evaluate("predicted", "labels")
    assert dice_by_case(scores) == {"a_frame002": 1}
    assert "2 frames on which nothing was drawn" in output


@pytest.mark.parametrize("file_format", ["png", "nifti", "tiff"])
def test_the_record_says_how_a_label_lies_over_a_mask_of_predict(tmp_path, evaluate, file_format):
    image = np.asarray(Image.open(STORED / "image.png").convert("L"))
    frames = [image, image[:, ::-1]]
    source = save_nifti(tmp_path / "a.nii", frames)
    masks = np.uint8(list(map(Segmenter.load(MODEL), frames)))
    assert not np.array_equal(masks, masks[:, ::-1])
    save_reoriented(save_nifti(tmp_path / "masks.nii", masks), tmp_path / "labels/a.nii")
    swinmamba("predict", source, "-m", MODEL, "-o", "out", "--format", file_format, "--pixel-size", 0.5)
    assert dice_by_case(evaluate("out", "labels")[0]) == {"a_frame001": 1, "a_frame002": 1}


def test_strokes_in_a_corrected_mask_count_in_a_reference_too(evaluate):
    swinmamba("predict", STORED / "image.png", "-m", MODEL, "-o", "out")
    corrected = np.array(Image.open("out/masks/image.png"))
    corrected[:8] = 1
    Image.fromarray(corrected).save("out/masks/image.png")
    Image.fromarray(corrected.clip(max=1)).save("predicted/image.png")
    assert evaluate("predicted", "out/masks")[0]["mean"]["dice"] == 1


def test_a_stack_without_a_reference_is_named_once(tmp_path, refusal):
    save_nifti(tmp_path / "predicted/a.nii", RUN)
    save_nifti(tmp_path / "labels/b.nii", RUN)
    assert refusal("predicted", "labels").count("a.nii: no reference") == 1
