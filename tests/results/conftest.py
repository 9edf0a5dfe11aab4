import dataclasses

import nibabel
import numpy as np
import pytest
from commands import STORED, swinmamba
from PIL import Image

from nnunetv2_swinmamba import Anatomy, Segmenter
from nnunetv2_swinmamba.workflows.synthetic import generate_angiogram


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def predict(out):
    """With a tiny stored model, into `out`."""

    def run(*arguments, model=STORED / "version4/exported", output=out, **options):
        return swinmamba("predict", *arguments, "-m", model, "-o", output, **options)

    return run


@pytest.fixture(scope="session")
def round_model(tmp_path_factory):
    """That model, looking for a round field."""
    folder = tmp_path_factory.mktemp("models") / "round-model"
    swinmamba("export", STORED / "version4/exported", "-o", folder, "--field-diameter", 112)
    return folder


@pytest.fixture
def photos(tmp_path):
    (folder := tmp_path / "photos").mkdir()
    for number, name in enumerate("ab"):
        Image.fromarray(generate_angiogram(np.random.default_rng(number), 64)[0]).save(folder / f"{name}.png")
    return folder


@pytest.fixture
def scan(tmp_path):
    """Two frames, with pixels of 0.2 mm."""
    frames = [generate_angiogram(np.random.default_rng(seed), 64)[0][:, :56] for seed in (5, 6)]
    image = nibabel.Nifti1Image(np.transpose(frames), np.diag([-0.2, 0.2, 2, 1]))
    image.header.set_xyzt_units("mm")
    nibabel.save(image, tmp_path / "scan.nii.gz")
    return tmp_path / "scan.nii.gz"


@pytest.fixture
def eyes(monkeypatch):
    """The model finds an artery and a vein, and the anatomy in the dictionary that is returned."""
    rows, columns = np.indices((64, 64))
    disc = np.hypot(rows - 30, columns - 44) < 8
    classes = (1 * (abs(rows - 20) < 2) + 2 * (abs(rows - 40) < 3)).astype(np.uint8) * (
        abs(columns - 28) < 22
    )
    found = {"artery_vein": classes, "disc": disc, "fovea": (32.0, 12.0), "gradable": rows >= 8}
    examine = Segmenter.examine

    def examined(*arguments):
        for finding in examine(*arguments):
            mask = classes[:, : finding.mask.shape[1]] > 0
            yield dataclasses.replace(finding, mask=mask, added=np.zeros_like(mask), doubts=[])

    def anatomy(_, image, finding):
        width = image.shape[1]
        return Anatomy(**{name: each if name == "fovea" else each[:, :width] for name, each in found.items()})

    monkeypatch.setattr(Segmenter, "examine", lambda *arguments: list(examined(*arguments)))
    monkeypatch.setattr(Segmenter, "anatomy", anatomy)
    return found
