from pathlib import Path

import pytest

from nnunetv2_swinmamba.errors import InputError, raise_all
from nnunetv2_swinmamba.files.groups import assign_groups
from nnunetv2_swinmamba.files.pairing import match_files


def pair_files(images, labels, **options):
    pairs, doubts = match_files(images, labels, **options)
    raise_all("Doubts:", doubts)
    return pairs


def paths(folder, names):
    return [Path(folder, name) for name in names.split()]


@pytest.mark.parametrize(
    ("images", "labels"),
    [
        ("21_training.tif 22_training.tif 01_test.tif", "21_manual1.gif 22_manual1.gif 01_manual1.gif"),
        ("im0001.ppm im0002.ppm", "im0001.ah.ppm im0002.ah.ppm"),
        ("7.png 77.png 1.png", "7_gt.pgm 77_gt.pgm 1_gt.pgm"),
        ("x.jpg x_2.jpg X-3.jpg", "x_mask.png x_2_mask.png mask_x_3.png"),
        ("Image_01L.png Image_01R.png", "Image_01L_1stHO.png Image_01R_1stHO.png"),
        ("Image_01L_2ndHO.png Image_01R_2ndHO.png", "Image_01L_1stHO.png Image_01R_1stHO.png"),
        ("case_0000.png c_0000_0000.png c_0001_0000.png", "case.png c_0000.png c_0001.png"),
        ("img_0000.png img_0001.png", "mask_0000.png mask_0001.png"),
        ("img1.png img10.png", "seg001.png seg010.png"),
        ("train_1.png test_1.png", "train_1_gt.png test_1_gt.png"),
        ("01_dr.JPG 01_h.jpg 01_g.jpg", "01_dr.tif 01_h.tif 01_g.tif"),
        ("eye_1.png eye_2.png", "eye_1_smith.png eye_2_smith.png"),
        ("fundus01.png fundus02.png", "mask01.png mask02.png"),
        ("p1/IM1 p2/IM1", "p1/IM1_mask.png p2/IM1_mask.png"),
        ("p1/image.png p2/image.png", "p1/mask.png p2/mask.png"),
        ("p1_IM1.png p2_IM1.png", "p1/IM1.png p2/IM1.png"),
        ("caf\u00e9.jpg", "cafe\u0301.png"),
    ],
)
def test_pairs_follow_names_not_order(images, labels):
    images, labels = paths("images", images), paths("labels", labels)
    assert pair_files(images, labels[::-1]) == list(zip(images, labels, strict=True))


@pytest.mark.parametrize(
    ("images", "labels"),
    [
        ("a.png b.png", "c.png d.png"),
        ("cat1.png cat2.png", "dog1.png dog2.png"),
        ("1.png", "11_gt.png"),
        ("1.png", "1_2.png"),
        ("1_left.png", "1_right_mask.png"),
        ("1.png", "1_right.png"),
        ("Image_01L.jpg", "Image_01R_1stHO.png"),
        ("test_1.png", "train_1_mask.png"),
        ("a.jpg a.png", "a_mask.png"),
        ("im0001.ppm", "im0001.ah.ppm im0001.vk.ppm"),
        ("Image_01L.jpg", "Image_01L_1stHO.png Image_01L_2ndHO.png"),
    ],
)
def test_every_file_in_doubt_is_named(images, labels):
    images, labels = paths("images", f"{images} 99.png"), paths("labels", f"{labels} 99.png")
    with pytest.raises(InputError) as refusal:
        pair_files(images, labels)
    assert [path for path in images + labels if str(path) not in str(refusal.value)] == [
        images[-1],
        labels[-1],
    ]


@pytest.mark.parametrize(("image", "label"), [("cat1.png", "dog1.png"), ("1.png", "1_right.png")])
def test_being_the_only_files_does_not_make_a_pair(image, label):
    with pytest.raises(InputError, match="no label"):
        pair_files([Path(image)], [Path(label)])


def test_unused_labels_may_be_allowed():
    images, labels = paths("p", "2.png"), paths("r", "1_gt.png 2_gt.png")
    assert pair_files(images, labels, allow_unused_labels=True) == [(images[0], labels[1])]
    with pytest.raises(InputError, match="1_gt"):
        pair_files(images, labels)


def pair_below_roots(images, labels):
    roots = Path("in"), Path("truth")
    return pair_files(paths("in", images), paths("truth", labels), roots=roots, allow_unused_labels=True)


@pytest.mark.parametrize(
    ("images", "labels"),
    [
        ("p1/OS.png p1/OD.png p2/OD.png", "p2/OS.png p1/OD.png p2/OD.png"),
        ("smith/OS.png smith/OD.png", "jones/OS_mask.png smith/OD_mask.png"),
        ("p1/OS.png", "p2/OS.png"),
        ("001/OS.png", "002/labels/OS.png"),
        ("left/1.png", "right/1.png"),
        ("train/1.png", "test/1.png"),
        ("p1/2023/OS.png p2/2024/OD.png", "p1/2024/OS.png p2/2024/OD.png"),
    ],
)
def test_no_pair_crosses_folders_that_disagree(images, labels):
    with pytest.raises(InputError, match=f"{images.split()[0]} and .*{labels.split()[0]} .*disagree"):
        pair_below_roots(images, labels)


@pytest.mark.parametrize(
    ("images", "labels"),
    [
        ("photos/a.png photos/b.png", "drawn/a.png drawn/b.png"),
        ("export/p1/a.png export/p2/b.png", "P01/a.png P02/b.png"),
        ("p1/raw/a.png p2/raw/b.png", "p1/drawn/a.png p2/drawn/b.png"),
        ("a.png b.png", "train/a.png test/b.png"),
    ],
)
def test_an_extra_level_of_folders_is_no_disagreement(images, labels):
    assert [label for _, label in pair_below_roots(images, labels)] == paths("truth", labels)


def test_one_patients_folder_is_not_paired_with_anothers_among_all():
    images, labels = paths("in/p1", "OS.png"), paths("truth", "p1/OD.png p2/OS.png")
    with pytest.raises(InputError, match="disagree"):
        pair_files(images, labels, roots=(Path("in/p1"), Path("truth")), allow_unused_labels=True)


def test_a_second_label_is_a_doubt_even_where_labels_may_be_left_over():
    with pytest.raises(InputError, match=r"21_training_mask\.gif, .*21_manual1"):
        pair_below_roots("21_training.png", "mask/21_training_mask.gif 1st_manual/21_manual1.gif")
    assert pair_below_roots("1.png", "1.png 01.png") == [(Path("in/1.png"), Path("truth/1.png"))]


def test_what_the_eye_cannot_see_splits_no_patient(tmp_path):
    (file := tmp_path / "groups.json").write_text('{"a": "child 1\\u0000", "b": "child\\t1\\u200b"}')
    assert set(assign_groups(file, {"a": ["a"], "b": ["b"]}).values()) == {"child 1"}
