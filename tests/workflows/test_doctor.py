import re

import pytest
import torch
from click.testing import CliRunner

from nnunetv2_swinmamba.cli.doctor import doctor
from nnunetv2_swinmamba.training import presets
from nnunetv2_swinmamba.workflows import doctor as diagnosis


@pytest.fixture(autouse=True)
def no_forced_backend(monkeypatch):
    monkeypatch.delenv("SWINMAMBA_BACKEND", raising=False)


def test_a_sound_installation_passes(nnunet_folders):
    result = CliRunner().invoke(doctor)
    assert result.exit_code == 0, result.output
    lines = [
        rf"torch +{re.escape(torch.__version__.split('+')[0])}",
        *(rf"{name} +{re.escape(str(folder))}" for name, folder in nnunet_folders.items()),
        *(rf"{name} +nnU-Net finds it" for name in presets.__all__),
        r"numba on cpu +Agrees with the float64 reference to \de-0[5-8]",
        r"choice on cuda:\d+ +(triton|mamba-ssm)" if torch.cuda.is_available() else "choice on cpu +numba",
    ]
    for line in lines:
        assert re.search(f"ok +{line}", result.output), line


def test_each_fault_is_reported_with_its_remedy(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.delenv("nnUNet_raw", raising=False)
    monkeypatch.setenv("nnUNet_preprocessed", str(tmp_path / "missing"))
    monkeypatch.setenv("nnUNet_results", str(tmp_path / "file" / "results"))
    monkeypatch.setenv("nnUNet_extTrainer", str(tmp_path))
    monkeypatch.setenv("SWINMAMBA_BACKEND", "fastest")
    monkeypatch.setattr(presets, "__all__", presets.__all__[:1])
    monkeypatch.setattr(diagnosis, "REQUIRED_PACKAGES", ("no-such-package",))
    result = CliRunner().invoke(doctor)
    assert result.exit_code == 1
    for line in (
        "FAIL +no-such-package +Not installed.*pip",
        "note +nnUNet_raw .*export nnUNet_raw=",
        "note +nnUNet_preprocessed .*does not exist",
        "FAIL +nnUNet_results .*file is not a folder",
        "FAIL +nnUNetTrainerSWinMamba .*Could not find.*pip",
        "FAIL +choice on .*'fastest'.*unset SWINMAMBA_BACKEND",
        "4 of the checks failed",
    ):
        assert re.search(line, result.output), line


def test_a_check_that_crashes_does_not_stop_the_others(monkeypatch):
    def broken():
        raise OSError("libcudart.so: cannot open")

    monkeypatch.setattr(diagnosis, "SECTIONS", {"Devices": broken, "Versions": diagnosis.versions})
    result = CliRunner().invoke(doctor)
    assert result.exit_code == 1
    assert re.search(r"FAIL.*libcudart.*\nVersions\n +ok +Python", result.output)
