import json

import numpy as np
import pytest
from commands import swinmamba
from PIL import Image


def write_set(folder, annotations, categories=("artery", "vein")):
    (folder / "images").mkdir(parents=True)
    content = {
        "images": [],
        "annotations": [],
        "categories": [{"id": 7 + i, "name": name} for i, name in enumerate(categories)],
    }
    for number in (1, 2):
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


@pytest.mark.parametrize(("classes", "numbers"), [("artery,vein", (1, 2)), ("blue=vein,red=7", (2, 1))])
def test_categories_become_classes(tmp_path, nnunet_folders, classes, numbers):
    write_set(tmp_path, tmp_path / "coco.json")
    command = (
        "convert",
        "folder",
        tmp_path / "images",
        tmp_path / "coco.json",
        "-d",
        1,
        "--name",
        "A",
        "--folds",
        2,
    )
    assert "--classes" in swinmamba(*command, fails=True)
    assert "each of its categories" in swinmamba(*command, "--classes", "artery", fails=True)
    swinmamba(*command, "--classes", classes)
    assert np.asarray(
        Image.open(nnunet_folders["nnUNet_raw"] / "Dataset001_A/labelsTr/1.png")
    ).tolist() == drawn(*numbers)


def test_arcade_keeps_its_official_split_and_leaves_stenoses_out(tmp_path, nnunet_folders):
    for part in ("train", "val", "test"):
        folder = tmp_path / "arcade/syntax" / part
        write_set(folder, folder / f"annotations/{part}.json", ("11", "stenosis"))
    swinmamba("convert", "arcade", tmp_path / "arcade", "-d", 1)
    raw = nnunet_folders["nnUNet_raw"] / "Dataset001_ARCADE"
    assert json.loads((raw / "splits_final.json").read_text()) == [
        {"train": ["train_1", "train_2"], "val": ["val_1", "val_2"]}
    ]
    assert np.asarray(Image.open(raw / "labelsTs/test_2.png")).tolist() == drawn(1, 0)
