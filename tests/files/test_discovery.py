import zipfile
from pathlib import Path, PureWindowsPath

import pytest

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.archives import unpacked
from nnunetv2_swinmamba.files.discovery import find_images
from nnunetv2_swinmamba.files.names import frame_name, output_names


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


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize("second", ["../../up.png", "/up.png", "up.png"])
def test_members_that_would_replace_each_other_are_refused(tmp_path, second):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("up.png", "one")
        archive.writestr(second, "two")
    with pytest.raises(InputError, match=f"up.png and {second}"), unpacked(tmp_path / "a.zip"):
        pass


def test_a_zip_over_the_limit_is_refused_from_its_directory(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.png", "")
        archive.filelist[0].file_size = 11 * 10**9
    with pytest.raises(InputError, match="limit of 10 GB"), unpacked(tmp_path / "a.zip"):
        pass


def test_inputs_on_two_drives_get_names(monkeypatch):
    monkeypatch.setattr("nnunetv2_swinmamba.files.names.absolute", PureWindowsPath)
    paths = [PureWindowsPath(path) for path in ("C:/p/OD.png", "D:/p/OD.png", "//nas/eyes/OS.png")]
    assert list(output_names(paths).values()) == ["C_p_OD", "D_p_OD", "OS"]
