import numpy as np
import pytest
import SimpleITK
from commands import read_table, swinmamba
from PIL import Image

from nnunetv2_swinmamba import InputError, Segmenter, read_frames

TURNED = 0, -1, 0, 1, 0, 0, 0, 0, 1


@pytest.fixture
def frames(unseen):
    image = np.asarray(Image.open(unseen / "tree00.png"))[:, :90]
    return np.stack([np.full_like(image, 150), image, np.full_like(image, 140)])


def saved(frames, path):
    run = SimpleITK.GetImageFromArray(frames)
    run.SetSpacing((0.2, 0.3, 2))
    run.SetOrigin((4, 5, 6))
    run.SetDirection(TURNED)
    for key in ("0010|0010", "ITK_FileNotes", "aux_file"):
        run.SetMetaData(key, "Jane Doe")
    SimpleITK.WriteImage(run, path)
    return path


@pytest.mark.parametrize("name", ["run.dcm", "run.nii.gz", "run.nrrd"])
def test_a_stack_of_masks_lies_over_its_source(model, frames, tmp_path, name):
    source, out = saved(frames, tmp_path / name), tmp_path / "out"
    for _ in range(2):
        swinmamba("predict", source, "-m", model, "-o", out, "--format", "nifti", "--measure")
    assert [path.name for path in out.glob("masks/*")] == ["run.nii.gz"]
    original, stack = SimpleITK.ReadImage(source), SimpleITK.ReadImage(out / "masks/run.nii.gz")
    for fact in ("GetSize", "GetSpacing", "GetOrigin", "GetDirection"):
        assert getattr(stack, fact)() == pytest.approx(getattr(original, fact)(), abs=1e-6)
    assert np.array_equal(SimpleITK.GetArrayFromImage(stack), list(map(Segmenter.load(model), frames)))
    assert not any("Doe" in stack.GetMetaData(key) for key in stack.GetMetaDataKeys())
    assert not any(b"Jane Doe" in file.read_bytes() for file in out.rglob("*.*"))
    assert {row["best_frame"] for row in read_table(out / "images.csv")} == {"run_frame002"}


def test_a_tiff_stack_has_the_spacing_and_never_replaces_the_users(model, frames, tmp_path):
    command = "predict", saved(frames, tmp_path / "run.nii"), "-m", model, "-o", tmp_path / "out", "--format"
    swinmamba(*command, "tiff")
    stack = SimpleITK.ReadImage(path := tmp_path / "out/masks/run.tif")
    assert (stack.GetSize(), stack.GetSpacing()[:2]) == ((90, 100, 3), pytest.approx((0.2, 0.3)))
    assert "Masks measured in" in swinmamba("measure", path, tmp_path / "out", "-o", tmp_path / "measured")
    assert "other settings" in swinmamba(*command, "png", fails=True)
    Image.new("L", (3, 3)).save(path)
    assert "run.tif: is 3×3 pixels" in swinmamba(*command, "tiff", fails=True)
    assert Image.open(path).size == (3, 3)


@pytest.mark.parametrize("name", ["cut.nii", "cut.nii.gz", "cut.nrrd"])
def test_a_stack_that_is_cut_short_is_refused(frames, tmp_path, name):
    content = saved(frames, tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: len(content) * 2 // 3])
    with pytest.raises(InputError, match="truncated"):
        list(read_frames(tmp_path / name))


@pytest.mark.parametrize("shape", [(3, 1, 100, 90), (100, 1, 90), (100, 90, 1)])
def test_axes_of_length_one_do_not_count(frames, tmp_path, shape):
    expected = frames if len(shape) == 4 else frames[1:2]
    SimpleITK.WriteImage(
        SimpleITK.GetImageFromArray(expected.reshape(shape), isVector=False), tmp_path / "a.nii"
    )
    assert np.array_equal(list(read_frames(tmp_path / "a.nii")), expected)
