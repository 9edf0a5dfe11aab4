import json

import numpy as np
import pytest
from commands import edited_json, swinmamba
from PIL import Image
from pycocotools import mask as coco_masks


def write_set(folder, annotations, categories=("artery", "vein")):
    (folder / "images").mkdir(parents=True)
    content = {
        "images": [],
        "annotations": [],
        "categories": [{"id": 7 + i, "name": name} for i, name in enumerate(categories)],
    }
    for number in (1, 2, 3):
        Image.new("L", (20, 16), number).save(folder / f"images/{number}.png")
        content["images"].append({"id": number, "file_name": f"{number}.png", "height": 16, "width": 20})
        for category, top in ((7, 2), (8, 10)):
            outline = [3, top, 13, top, 13, top + 4, 3, top + 4]
            content["annotations"].append(
                {"image_id": number, "category_id": category, "segmentation": [outline]}
            )
    annotations.parent.mkdir(exist_ok=True)
    annotations.write_text(json.dumps(content))


def drawn(first, second):
    labels = np.zeros((16, 20), int)
    labels[2:6, 3:13], labels[10:14, 3:13] = first, second
    return labels.tolist()


@pytest.fixture
def coco(tmp_path):
    write_set(tmp_path, tmp_path / "coco.json")
    return tmp_path / "coco.json"


@pytest.fixture
def convert(coco, nnunet_folders):
    """Returns the labels by name, or the refusal."""

    def run(classes="artery,vein", fails=False):
        options = ["-d", 1, "--name", "A", "--folds", 2, *(["--classes", classes] if classes else [])]
        output = swinmamba("convert", "folder", coco.with_name("images"), coco, *options, fails=fails)
        files = nnunet_folders["nnUNet_raw"].glob("*/labelsTr/*")
        return output if fails else {file.stem: np.asarray(Image.open(file)).tolist() for file in files}

    return run


@pytest.mark.parametrize(
    ("classes", "numbers"), [("artery,vein", (1, 2)), ("blue=vein,red=7", (2, 1)), ("vein", (0, 1))]
)
def test_categories_become_classes_or_are_left_out(convert, classes, numbers):
    assert "--classes" in convert(None, fails=True)
    assert "its own category" in convert("a=vein,b=vein", fails=True)
    assert convert(classes)["1"] == drawn(*numbers)


@pytest.mark.parametrize("size", [{}, {"width": None, "height": None}])
def test_an_image_that_nobody_annotated_is_left_out_and_named(coco, convert, caplog, size):
    with edited_json(coco) as content:
        del content["annotations"][4:]
        content["images"][2] |= size
    assert convert().keys() == {"1", "2"}
    assert "3.png" in caplog.text


@pytest.mark.parametrize("box", [[], None, [[1, 1, 5, 5]]])
def test_boxes_are_named_and_passed_over(coco, convert, caplog, box):
    with edited_json(coco) as content:
        for annotation in content["annotations"][3:]:
            annotation["segmentation"] = box
    assert convert() == {"1": drawn(1, 2), "2": drawn(1, 0)}
    assert "outline nothing, in 2.png, 3.png" in caplog.text


@pytest.mark.parametrize("are_files_renamed", [False, True])
def test_label_studios_names_pair_with_the_originals_and_with_its_copies(coco, convert, are_files_renamed):
    with edited_json(coco) as content:
        for image in content["images"]:
            uploaded = f"a1b2c3d{image['id']}-{image['file_name']}"
            if are_files_renamed:
                (coco.parent / "images" / image["file_name"]).rename(coco.parent / "images" / uploaded)
            image["file_name"] = f"../../label-studio/data/media/upload/1/{uploaded}"
    assert list(convert().values()) == [drawn(1, 2)] * 3


def test_run_lengths_are_read_plain_or_compressed(coco, convert):
    speckles = np.random.default_rng(0).random((16, 20)) > 0.7
    speckles[:, 5:12] = False
    with edited_json(coco) as content:
        text = coco_masks.encode(np.asfortranarray(speckles))["counts"].decode()
        content["annotations"][0]["segmentation"] = {"size": [16, 20], "counts": text}
        content["annotations"][2]["segmentation"] = {"size": [16, 20], "counts": [16, 32, 272]}
    labels = convert("artery")
    assert labels["1"] == speckles.tolist()
    assert labels["2"] == [[0, 1, 1] + [0] * 17] * 16


@pytest.mark.parametrize(
    ("segmentation", "cause"),
    [
        ({"size": [16, 20], "counts": [100, 50]}, "add up to 150 pixels, not 320"),
        ({"size": [16, 20], "counts": "T3b1"}, "add up to 150 pixels, not 320"),
        ([[0.1, 0.1, 0.8, 0.1, 0.8, 0.3]], "from 0 to 1"),
    ],
)
def test_an_annotation_that_would_give_a_false_label_is_refused(coco, convert, segmentation, cause):
    with edited_json(coco) as content:
        content["annotations"][0]["segmentation"] = segmentation
    assert cause in convert(fails=True)


def test_arcade_keeps_its_official_split_and_leaves_stenoses_out(tmp_path, nnunet_folders):
    for part in ("train", "val", "test"):
        folder = tmp_path / "arcade/syntax" / part
        write_set(folder, folder / f"annotations/{part}.json", ("11", "stenosis"))
    swinmamba("convert", "arcade", tmp_path / "arcade", "-d", 1)
    raw = nnunet_folders["nnUNet_raw"] / "Dataset001_ARCADE"
    assert json.loads((raw / "splits_final.json").read_text()) == [
        {"train": ["train_1", "train_2", "train_3"], "val": ["val_1", "val_2", "val_3"]}
    ]
    assert np.asarray(Image.open(raw / "labelsTs/test_2.png")).tolist() == drawn(1, 0)
