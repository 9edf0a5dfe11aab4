"""Where nnU-Net keeps data sets, without importing it."""

import os
from pathlib import Path

from nnunetv2_swinmamba.errors import InputError

VARIABLES = ("nnUNet_raw", "nnUNet_preprocessed", "nnUNet_results")


def nnunet_root(variable: str) -> Path:
    if not os.environ.get(variable):
        raise InputError(f"the variable {variable} is not set. For example: export {variable}=~/{variable}")
    return Path(os.environ[variable])


def dataset_folders(variable: str, dataset_id: int) -> list[Path]:
    """The folders that have this id; none if the variable is unset."""
    if not os.environ.get(variable):
        return []
    return sorted(path for path in nnunet_root(variable).glob(f"Dataset{dataset_id:03d}_*") if path.is_dir())


def find_dataset(variable: str, dataset_id: int) -> Path:
    root = nnunet_root(variable)
    folders = dataset_folders(variable, dataset_id)
    if not folders:
        raise InputError(f"there is no data set {dataset_id} in {root} ({variable})")
    if len(folders) > 1:
        raise InputError(f"several data sets have the id {dataset_id}: {', '.join(map(str, folders))}")
    return folders[0]
