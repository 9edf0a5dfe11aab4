import os
from pathlib import Path

import pytest
from hypothesis import settings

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
    folders = {name: tmp_path / name for name in ("nnUNet_raw", "nnUNet_preprocessed", "nnUNet_results")}
    for name, folder in folders.items():
        folder.mkdir()
        monkeypatch.setenv(name, str(folder))
    return folders
