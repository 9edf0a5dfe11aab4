import os
import shutil
from pathlib import Path

import pytest
import torch
from commands import MODEL, TINY, VARIABLES, run, swinmamba, train_command
from hypothesis import settings

from nnunetv2_swinmamba.workflows.synthetic import write_angiograms

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=20)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("SWINMAMBA_DATA"):
        pytest.skip("set SWINMAMBA_DATA to the folder that holds CHASEDB1/ and DCA1/")
    return Path(os.environ["SWINMAMBA_DATA"]).resolve()


@pytest.fixture
def nnunet_folders(tmp_path, monkeypatch):
    """Point nnU-Net's three variables at empty folders, and return those by variable."""
    folders = {name: tmp_path / name for name in VARIABLES}
    for name, folder in folders.items():
        folder.mkdir()
        monkeypatch.setenv(name, str(folder))
    return folders


@pytest.fixture(scope="session")
def quick_planning():
    """However small a data set is, nnU-Net draws 10^8 of its pixels, for statistics that only CT needs."""
    from nnunetv2.experiment_planning.dataset_fingerprint import fingerprint_extractor

    extractor = fingerprint_extractor.DatasetFingerprintExtractor
    run_in_full = extractor.run

    def run_briefly(self, *arguments, **options):
        self.num_foreground_voxels_for_intensitystats = 10**5
        return run_in_full(self, *arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(extractor, "run", run_briefly)
        yield


@pytest.fixture(scope="session")
def trained(tmp_path_factory, quick_planning):
    """A folder with nnU-Net's three, where fold 0 of 2 is trained, and with unseen images."""
    from nnunetv2_swinmamba.workflows.nnunet_steps import plan_and_preprocess

    root = tmp_path_factory.mktemp("trained")
    with pytest.MonkeyPatch.context() as patch:
        for variable in VARIABLES:
            (root / variable).mkdir()
            patch.setenv(variable, str(root / variable))
        images, labels = write_angiograms(root / "source", 6, 72, seed=0)
        write_angiograms(root / "unseen", 2, 100, seed=1)
        swinmamba("convert", "folder", images, labels, "-d", 1, "--name", "Trees", "--folds", 2)
        plan_and_preprocess(1)
        swinmamba("plan", "-d", 1, "--name", "tiny", *(f"--set={key}={value}" for key, value in TINY.items()))
        (root / "training.log").write_text(run(*train_command(0)))
    return root


@pytest.fixture
def workspace(trained, tmp_path, monkeypatch):
    """A private copy of `trained`, which nnU-Net's variables point to."""
    monkeypatch.setattr(
        "nnunetv2.training.logging.nnunet_logger.MetaLogger.plot_progress_png", lambda *_: None
    )
    threads = torch.get_num_threads()
    root = shutil.copytree(trained, tmp_path / "workspace")
    for variable in VARIABLES:
        monkeypatch.setenv(variable, str(root / variable))
    yield root
    torch.set_num_threads(threads)


@pytest.fixture
def model(trained, tmp_path, monkeypatch):
    """A private copy of the results folder, with none of nnU-Net's variables set."""
    for variable in VARIABLES:
        monkeypatch.delenv(variable, raising=False)
    return shutil.copytree(trained / MODEL, tmp_path / "model")


@pytest.fixture
def unseen(trained, tmp_path):
    return shutil.copytree(trained / "unseen" / "images", tmp_path / "photos")
