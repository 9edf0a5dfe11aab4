import zipfile
from pathlib import Path

import pytest

from dataset_conversion.discovery import find_images, frame_name, output_names, unpacked
from dataset_conversion.errors import InputError, raise_all
from dataset_conversion.pairing import match_files


def pair_files(images, labels, **options):
    pairs, doubts = match_files(images, labels, **options)
    raise_all("Doubts:", doubts)
    return pairs


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return [folder / name for name in names]


def test_litter_is_ignored_and_other_files_are_named(tmp_path, caplog):
    images = touch(tmp_path, "a.JPG", "deep/er/b.png")
    touch(
        tmp_path,
        ".DS_Store",
        "Thumbs.db",
        "._a.JPG",
        "__MACOSX/deep/b.png",
        "plans.json",
        "out/a.png",
        "c.heic",
    )
    (tmp_path / "deep/loop").symlink_to(tmp_path)
    assert find_images([tmp_path, images[0]], exclude=[tmp_path / "out"]) == images
    assert caplog.messages[0].endswith(f": {tmp_path / 'c.heic'}")


def test_finding_nothing_is_an_error(tmp_path):
    with pytest.raises(InputError, match="found no images"):
        find_images([tmp_path])
    with pytest.raises(InputError, match="absent: no such"):
        find_images([tmp_path / "absent"])


@pytest.mark.parametrize(
    "expected",
    [
        {"x/a.b c.png": "a.b c", "y/1.2.840.7": "1.2.840.7", "y/1.2.840.8": "1.2.840.8"},
        {"a.jpg": "a_jpg", "a.png": "a_png", "b.png": "b"},
        {"in/p1/IM1": "p1_IM1", "in/p2/IM1": "p2_IM1"},
        {"a.png": "1_a_png", "A.png": "2_A_png"},
        {"a.jpg": "1_a_jpg", "a.png": "a_png", "a_jpg.png": "2_a_jpg"},
        {"run.dcm": "run", "run_frame001.png": "run_frame001_png"},
    ],
)
def test_output_names(expected):
    assert output_names(list(map(Path, expected))) == {Path(path): name for path, name in expected.items()}


def test_frame_names_sort_in_order():
    assert [frame_name("a", 0, count) for count in (1, 2, 1000)] == ["a", "a_frame001", "a_frame0001"]


def test_a_zip_is_unpacked_for_a_while_and_errors_name_the_zip(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("level/a.png", "")
    with pytest.raises(InputError, match=r"a\.zip/level/a\.png"), unpacked(tmp_path / "a.zip") as folder:
        raise InputError(str(find_images([folder])[0]))
    assert not folder.exists()
    (tmp_path / "a.zip").write_bytes((tmp_path / "a.zip").read_bytes()[:50])
    with pytest.raises(InputError, match=r"a\.zip: .* whole zip"), unpacked(tmp_path / "a.zip"):
        pass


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
