import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from nnunetv2.imageio.natural_image_reader_writer import NaturalImage2DIO
from saved_forms import colour_picture, deep_png, dicom, grey_picture, pillow, vessel_mask

from dataset_conversion.dca1 import REPEATED_TREES
from nnunetv2_swinmamba.cli import main
from nnunetv2_swinmamba.files.images import read_image, to_channels
from nnunetv2_swinmamba.files.pairing import match_files


def convert(*arguments, fails=False):
    result = CliRunner().invoke(main, ["convert", *map(str, arguments)], catch_exceptions=False)
    assert (result.exit_code != 0) == fails, result.output
    return result.output


def snapshot(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def record(dataset, name):
    return json.loads((dataset / f"{name}.json").read_text())


def as_nnunet_reads(folder, case):
    return NaturalImage2DIO().read_images(sorted(map(str, folder.glob(f"{case}_????.png"))))[0][:, 0]


def label_of(dataset, case):
    return NaturalImage2DIO().read_seg(str(dataset / f"labelsTr/{case}.png"))[0][0, 0]


def assert_folds_keep_groups(dataset, folds):
    groups, splits = record(dataset, "groups"), record(dataset, "splits_final")
    assert len(splits) == folds
    assert sorted(case for split in splits for case in split["val"]) == sorted(groups)
    for split in splits:
        assert sorted(split["train"] + split["val"]) == sorted(groups)
        assert not {groups[case] for case in split["train"]} & {groups[case] for case in split["val"]}
    return groups


@pytest.fixture
def raw(nnunet_folders):
    return nnunet_folders["nnUNet_raw"]


@pytest.fixture
def own(tmp_path, nnunet_folders):
    """Both eyes of five patients, in images/ and labels/."""
    for seed, name in enumerate(f"p{patient}_{eye}" for patient in range(5) for eye in "LR"):
        pillow(tmp_path / f"own/images/{name}.bmp", grey_picture(seed))
        pillow(tmp_path / f"own/labels/{name}_mask.png", np.roll(vessel_mask(), seed))
    return tmp_path / "own"


def convert_own(own, *options, name="Own", fails=False):
    return convert("folder", own / "images", own / "labels", "-d", 7, "--name", name, *options, fails=fails)


def test_a_folder_becomes_a_data_set(own, raw):
    assert "10 cases" in convert_own(own, "--groups", r"^(p\d+)_", "--folds", 4)
    dataset = raw / "Dataset007_Own"
    assert list(raw.iterdir()) == [dataset]
    assert record(dataset, "dataset")["labels"] == {"background": 0, "vessel": 1}
    assert assert_folds_keep_groups(dataset, 4)["p1_R"] == "p1"
    np.testing.assert_array_equal(as_nnunet_reads(dataset / "imagesTr", "p1_R"), grey_picture(3)[None])
    np.testing.assert_array_equal(label_of(dataset, "p1_R"), np.roll(vessel_mask(), 3))


@pytest.mark.parametrize("layout", ["zips", "one zip", "flat", "nested"])
def test_other_layouts_give_the_same_data_set(own, raw, layout):
    convert_own(own)
    expected = snapshot(raw)
    images, labels = own / "images", own / "labels"
    if layout == "zips":
        images, labels = (shutil.make_archive(folder, "zip", own, folder.name) for folder in (images, labels))
    elif layout == "one zip":
        images = labels = shutil.make_archive(own, "zip", own)
    else:
        labels = shutil.copytree(labels, images if layout == "flat" else images / "drawn", dirs_exist_ok=True)
    convert("folder", images, labels, "-d", 7, "--name", "Own", "--overwrite")
    assert snapshot(raw) == expected


def test_groups_may_be_folders(own, raw):
    for path in list(own.glob("*/*")):
        (path.parent / path.name[:2]).mkdir(exist_ok=True)
        path.rename(path.parent / path.name[:2] / path.name[3:])
    convert_own(own, "--groups", "^([^/]+)/")
    assert assert_folds_keep_groups(raw / "Dataset007_Own", 5)["p3_L"] == "p3"


def test_nnunet_reads_grey_colour_and_deep_pictures_as_we_do(own, raw, tmp_path):
    deep = np.random.default_rng(0).integers(0, 4096, (40, 56, 3), dtype=np.uint16)
    pillow(own / "images/p0_L.bmp", colour_picture())
    deep_png(own / "images/p0_R.bmp", deep)
    deep_png(own / "images/p1_L.bmp", deep[..., 0])
    convert_own(own)
    convert("images", own / "images", "-d", 7, "-o", tmp_path / "new")
    assert len(record(raw / "Dataset007_Own", "dataset")["channel_names"]) == 3
    for path in (own / "images").iterdir():
        for folder in (raw / "Dataset007_Own/imagesTr", tmp_path / "new"):
            np.testing.assert_array_equal(
                as_nnunet_reads(folder, path.stem), to_channels(read_image(path), 3)
            )


def test_no_case_is_named_like_a_preprocessed_label(own, raw):
    (own / "images/p0_L.bmp").rename(own / "images/p0_L_seg.bmp")
    convert_own(own)
    assert "p0_L_seg_" in record(raw / "Dataset007_Own", "groups")


def test_black_on_white_labels_give_the_clean_data_set(own, raw):
    convert_own(own)
    expected = snapshot(raw)
    pillow(own / "labels/p0_L_mask.png", ~vessel_mask())
    convert_own(own, "--overwrite")
    assert snapshot(raw) == expected


def test_class_numbers_that_are_mostly_vessel_draw_a_warning(own, caplog):
    pillow(own / "labels/p2_L_mask.png", (~vessel_mask()).astype(np.uint8))
    convert_own(own)
    assert "inverted" in caplog.text and "p2_L_mask" in caplog.text


def test_a_label_from_another_patients_folder_is_refused(own, raw):
    for side in ("images", "labels"):
        for name in ("p1/OD", "p2/OD", "p3/OD", "p1/OS" if side == "images" else "p2/OS"):
            pillow(own / "eyes" / side / f"{name}.png", vessel_mask())
    message = convert_own(own / "eyes", "--folds", 2, fails=True)
    assert "images/p1/OS.png" in message and "labels/p2/OS.png" in message


def test_drives_two_kinds_of_mask_are_named_as_a_doubt(tmp_path, raw):
    for name in ("images/{}_training.tif", "mask/{}_training_mask.gif", "1st_manual/{}_manual1.gif"):
        for number in (21, 22):
            pillow(tmp_path / "drive" / name.format(number), vessel_mask())
    message = convert("folder", *[tmp_path / "drive"] * 2, "-d", 1, "--name", "DRIVE", fails=True)
    assert any("21_training_mask" in line and "21_manual1" in line for line in message.splitlines())
    assert "no image has" not in message


def test_groups_may_be_a_file(own, raw):
    groups = {path.name: f" {path.name[:2]}" + " " * (path.stem[-1] == "L") for path in own.glob("images/*")}
    (own / "eyes.json").write_text(json.dumps(groups))
    convert_own(own, "--groups", own / "eyes.json")
    assert assert_folds_keep_groups(raw / "Dataset007_Own", 5)["p1_L"] == "p1"


def test_the_next_conversion_clears_what_a_kill_left(own, nnunet_folders, tmp_path):
    left = [
        pillow(tmp_path / folder / "a.png", grey_picture()).parent
        for folder in (
            "nnUNet_raw/.swinmamba-draft-a1b2c3d4",
            "nnUNet_preprocessed/.swinmamba-draft-a1b2c3d4",
            "new/.swinmamba-draft-a1b2c3d4",
        )
    ]
    convert_own(own)
    convert("images", own / "images", "-d", 7, "-o", tmp_path / "new")
    assert not any(folder.exists() for folder in left)


@pytest.fixture
def trained(own, nnunet_folders):
    convert_own(own)
    pillow(nnunet_folders["nnUNet_preprocessed"] / "Dataset007_Own/gt_segmentations/old.png", vessel_mask())
    model = nnunet_folders["nnUNet_results"] / "Dataset007_Own/trainer__plans__2d"
    model.mkdir(parents=True)
    shutil.copy(nnunet_folders["nnUNet_raw"] / "Dataset007_Own/dataset.json", model)
    return model


def test_every_bad_file_is_named_and_the_old_data_set_stays(own, trained, tmp_path):
    pillow(own / "labels/p0_L_mask.png", vessel_mask()[:30])
    (own / "images/p1_L.bmp").write_bytes((own / "images/p1_L.bmp").read_bytes()[:2000])
    (own / "labels/p1_L_mask.png").write_text("")
    (own / "labels/p2_L_mask.png").unlink()
    before = snapshot(tmp_path)
    message = convert_own(own, "--overwrite", fails=True)
    assert all(
        part in message for part in ("p0_L_mask.png: is 56×30", "p1_L.bmp", "p1_L_mask.png", "p2_L.bmp")
    )
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "--overwrite"),
        (["--overwrite", "--name", "Other"], "trained models"),
        (["--overwrite", "--name", "../up"], "letters"),
        (["--overwrite", "--folds", 11], "11 folds"),
        (["--overwrite", "--groups", "p[0-3]"], "p4_R.bmp"),
        (["--overwrite", "--groups", "("], "not a regular expression"),
    ],
)
def test_a_refusal_changes_nothing(own, trained, tmp_path, options, cause):
    before = snapshot(tmp_path)
    assert cause in convert_own(own, *options, fails=True)
    assert snapshot(tmp_path) == before


def test_a_failed_swap_is_undone(own, trained, tmp_path, monkeypatch):
    before, rename = snapshot(tmp_path), Path.rename
    refused = []

    def refuse_the_draft(path, target):
        if (path / "imagesTr").exists() and path.parent.name.startswith(".") and not refused:
            refused.append(path)
            raise OSError("disk trouble")
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", refuse_the_draft)
    assert "disk trouble" in convert_own(own, "--overwrite", fails=True)
    assert snapshot(tmp_path) == before


def test_overwrite_leaves_nothing_stale_and_keeps_the_model(own, trained, raw, nnunet_folders):
    model = snapshot(trained)
    for path in list(own.glob("*/p4_R*")):
        path.unlink()
    convert_own(own, "--overwrite")
    assert not list(raw.rglob("p4_R*"))
    assert not snapshot(nnunet_folders["nnUNet_preprocessed"])
    assert snapshot(trained) == model


def test_overwrite_under_a_new_name_frees_the_id(own, raw):
    convert_own(own)
    convert_own(own, "--overwrite", name="Other")
    assert [path.name for path in raw.iterdir()] == ["Dataset007_Other"]


@pytest.mark.parametrize("variable", ["nnUNet_raw", "nnUNet_preprocessed"])
@pytest.mark.parametrize("linked", [False, True])
def test_overwrite_never_deletes_its_source(own, trained, tmp_path, variable, linked):
    inside = own.rename(tmp_path / variable / "Dataset007_Own/download")
    if linked:
        own.symlink_to(inside)
    before = snapshot(tmp_path)
    assert "would delete" in convert_own(own if linked else inside, "--overwrite", fails=True)
    assert snapshot(tmp_path) == before


def test_overwrite_never_deletes_models_that_share_its_folder(own, raw, monkeypatch):
    convert_own(own)
    monkeypatch.setenv("nnUNet_results", str(raw))
    assert "would delete" in convert_own(own, "--overwrite", fails=True)


def test_an_unset_variable_is_named(own, monkeypatch):
    monkeypatch.delenv("nnUNet_raw")
    assert "nnUNet_raw is not set" in convert_own(own, fails=True)


def test_new_images_need_only_the_model_and_pair_with_their_labels(own, trained, monkeypatch):
    monkeypatch.delenv("nnUNet_raw")
    monkeypatch.delenv("nnUNet_preprocessed")
    for _ in range(2):  # the second run must not take the first one's output for input
        assert "Wrote 10 images" in convert("images", own / "images", "-d", 7, "-o", own / "images/new")
    predictions = [Path(path.name.replace("_0000", "")) for path in (own / "images/new").iterdir()]
    pairs, _ = match_files(predictions, list((own / "labels").iterdir()))
    assert [label.stem for _, label in pairs] == [f"{path.stem}_mask" for path in predictions]


def test_new_images_go_on_past_a_bad_file_and_overwrite_nothing(trained, tmp_path):
    new, output = tmp_path / "new", tmp_path / "out"
    for name in ("a.jpg", "a.png", "taken.png"):
        pillow(new / name, colour_picture())
    (new / "bad.png").write_text("")
    dicom(new / "run", grey_picture(shape=(2, 40, 56)))
    taken = pillow(output / "taken_0000.png", grey_picture())
    message = convert("images", new, "-d", 7, "-o", output, fails=True)
    assert "bad.png" in message and "taken_0000.png exists" in message
    cases = ["a_jpg", "a_png", "run_frame001", "run_frame002", "taken"]
    assert sorted(path.name for path in output.iterdir()) == [f"{case}_0000.png" for case in cases]
    np.testing.assert_array_equal(read_image(taken), grey_picture())
    assert "holds input images" in convert("images", new, "-d", 7, "-o", new, fails=True)
    assert "no data set or model" in convert("images", new, "-d", 8, "-o", output, fails=True)


@pytest.mark.parametrize(
    ("images", "labels", "options", "subjects"),
    [
        ("OCTA_6M/Projection Maps/OCTA(ILM_OPL)", "OCTA_6M/GroundTruth", [], range(10001, 10301)),
        (
            "OCTA_3mm_part3/OCTA_3mm/ProjectionMaps/OCT(FULL)",
            "Label/Label/GT_LargeVessel",
            ["--field", "3mm", "--projection", "OCT(FULL)"],
            range(10301, 10501),
        ),
    ],
    ids=["first release", "current release"],
)
def test_octa500(tmp_path, raw, images, labels, options, subjects):
    source, vessel = tmp_path / "source", np.eye(8, dtype=np.uint8)
    label = vessel * 255
    label[:3, 5:] = 100 * ("GroundTruth" in labels)
    for subject in subjects:
        pillow(source / images / f"{subject}.bmp", grey_picture(subject, (8, 8)))
        pillow(source / labels / f"{subject}.bmp", label)
    pillow(source / labels / ("10301.bmp" if subjects[0] == 10001 else "10001.bmp"), label)
    pillow((source / images).with_name("OCTA(FULL)") / f"{subject}.bmp", label)
    pillow((source / labels).with_name("GT_Capillary") / f"{subject}.bmp", ~label)
    convert("octa500", *source.iterdir(), "-d", 2, *options)
    (dataset,) = raw.iterdir()
    assert list(assert_folds_keep_groups(dataset, 5)) == list(map(str, subjects))
    np.testing.assert_array_equal(
        as_nnunet_reads(dataset / "imagesTr", subject)[0], grey_picture(subject, (8, 8))
    )
    np.testing.assert_array_equal(label_of(dataset, subject), vessel)


@pytest.mark.parametrize("command", ["chase-db1", "octa500", "dca1"])
@pytest.mark.parametrize("source", ["images", "absent", "images/p0_L.bmp"])
def test_a_wrong_source_says_where_to_get_the_right_one(own, raw, command, source):
    assert "http" in convert(command, own / source, "-d", 1, fails=True)
    assert not snapshot(raw)


def test_chase_db1_from_a_zip_with_litter_and_then_incomplete(tmp_path, raw):
    source = tmp_path / "download"
    for name in (f"Image_{child:02d}{eye}" for child in range(1, 15) for eye in "LR"):
        pillow(source / f"CHASEDB1/{name}.jpg", colour_picture())
        pillow(source / f"CHASEDB1/{name}_1stHO.png", vessel_mask())
        pillow(source / f"CHASEDB1/{name}_2ndHO.png", ~vessel_mask())
    pillow(source / "__MACOSX/CHASEDB1/Image_01L.jpg", grey_picture())
    convert("chase-db1", shutil.make_archive(source, "zip", source), "-d", 1, "--folds", 4)
    groups = assert_folds_keep_groups(raw / "Dataset001_CHASEDB1", 4)
    assert groups["Image_09L"] == groups["Image_09R"] and len(set(groups.values())) == 14
    np.testing.assert_array_equal(label_of(raw / "Dataset001_CHASEDB1", "Image_09L"), vessel_mask())

    (source / "CHASEDB1/Image_03R.jpg").unlink()
    (source / "CHASEDB1/Image_12L_1stHO.png").unlink()
    pillow(source / "edited/Image_05L.jpg", grey_picture())
    message = convert("chase-db1", source, "-d", 2, fails=True)
    assert all(name in message for name in ("Image_03R", "Image_12L_1stHO", "edited/Image_05L.jpg"))


def test_real_chase_db1(real_data, raw):
    convert("chase-db1", real_data / "CHASEDB1", "-d", 1)
    dataset = raw / "Dataset001_CHASEDB1"
    assert len(assert_folds_keep_groups(dataset, 5)) == 28
    assert as_nnunet_reads(dataset / "imagesTr", "Image_14R").shape == (3, 960, 999)


def test_real_dca1(real_data, raw):
    convert("dca1", real_data / "DCA1", "-d", 3)
    dataset = raw / "Dataset003_DCA1"
    groups = assert_folds_keep_groups(dataset, 5)
    assert all(len({groups[str(number)] for number in tree}) == 1 for tree in REPEATED_TREES)
    assert sorted(len(split["val"]) for split in record(dataset, "splits_final")) == [26, 27, 27, 27, 27]
    assert label_of(dataset, "73").sum() == 5776  # its ten stray greys are background
