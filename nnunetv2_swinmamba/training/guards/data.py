"""What a run trains on: whether it is still the raw data set, and a digest of each case."""

import filecmp
import hashlib
import os
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from nnunetv2.training.dataloading.nnunet_dataset import infer_dataset_class
from nnunetv2.utilities.plans_handling.plans_handler import PlansManager
from nnunetv2.utilities.utils import get_filenames_of_train_images_and_targets
from tqdm import tqdm

from nnunetv2_swinmamba.errors import InputError, some_of
from nnunetv2_swinmamba.files.atomic import write_atomically
from nnunetv2_swinmamba.files.dataset_json import DATASET_FILE, read_dataset_json
from nnunetv2_swinmamba.files.json_files import read_json, read_json_as, write_json

# From a digest of a case's raw and preprocessed files, which were found to agree, to that of its content.
_CHECKED_FILE = ".swinmamba-checked.json"
_TOLERANCE = 1e-3  # in normalised intensity: another machine may round differently


def raw_folder_of(preprocessed: Path) -> Path | None:
    """None where only the preprocessed data was copied, as to a cluster."""
    root = os.environ.get("nnUNet_raw")  # noqa: SIM112
    raw = Path(root or "", preprocessed.name)
    return raw if root and (raw / DATASET_FILE).exists() else None


def current_digests(preprocessed: Path, plans: PlansManager, configuration: str) -> dict[str, str]:
    """A digest of each case's image and label. Raises InputError if the raw data set no longer gives them.

    nnU-Net keeps no note of what it preprocessed, and file times do not survive copying. So each case is
    preprocessed once more and compared, the first time that its files are seen.
    """
    folder = preprocessed / plans.get_configuration(configuration).data_identifier
    redo = f"nnUNetv2_plan_and_preprocess -d {preprocessed.name[7:10]} -c 2d --clean"
    if not any(folder.glob("*.pkl")):
        raise InputError(f"{folder} holds no cases. Run: {redo}")
    stored = infer_dataset_class(str(folder))(str(folder))
    raw = raw_folder_of(preprocessed)
    files_of = raw_files(raw) if raw else {}
    changed = sorted(files_of.keys() ^ set(stored.identifiers)) if files_of else []
    if raw and read_dataset_json(raw) != read_dataset_json(preprocessed):
        changed.insert(0, DATASET_FILE)

    cache = preprocessed / _CHECKED_FILE
    checked = read_json_as(cache, dict[str, str]) if cache.exists() else {}
    known = len(checked)
    digests = {}
    for case in tqdm([] if changed else stored.identifiers, "Checking the data", disable=None, leave=False):
        own_files = [folder / f"{case}{ending}" for ending in (".b2nd", "_seg.b2nd", ".npz")]
        key = _digest_of_files([*files_of.get(case, ()), *own_files])
        if key not in checked:
            image, label = (np.asarray(array[:]) for array in stored.load_case(case)[:2])
            if raw and files_of and not _gives(files_of[case], raw, plans, configuration, image, label):
                changed.append(case)
                continue
            checked[key] = _digest_of_content(image, label)
        digests[case] = checked[key]
    if changed:
        raise InputError(
            f"{raw} has changed since it was preprocessed: {some_of(changed)}. Run `{redo}`, and then any "
            "`swinmamba plan` again with --overwrite."
        )
    with suppress(OSError):  # the folder may be read-only
        if len(checked) > known:
            write_json(cache, checked)
        _refresh_ground_truth(preprocessed, files_of)
    return digests


def raw_files(raw: Path) -> dict[str, list[Path]]:
    """Each case's channels, and then its label."""
    description: dict[str, Any] = read_json(raw / DATASET_FILE)
    if "dataset" in description:
        listed = get_filenames_of_train_images_and_targets(str(raw), description)
        return {case: list(map(Path, [*files["images"], files["label"]])) for case, files in listed.items()}
    # nnU-Net's own search starts twelve processes, and its time grows with the square of the cases.
    ending = read_dataset_json(raw).file_ending
    channels = defaultdict(list)
    for file in sorted(raw.glob(f"imagesTr/*_[0-9][0-9][0-9][0-9]{ending}")):
        channels[file.name.removesuffix(ending).rpartition("_")[0]].append(file)
    return {case: [*files, raw / "labelsTr" / f"{case}{ending}"] for case, files in channels.items()}


def _gives(
    files: list[Path],
    raw: Path,
    plans: PlansManager,
    configuration: str,
    image: np.ndarray,
    label: np.ndarray,
) -> bool:
    planned = plans.get_configuration(configuration)
    *channels, label_file = map(str, files)
    try:
        fresh_image, fresh_label, _ = planned.preprocessor_class(verbose=False).run_case(
            channels, label_file, plans, planned, read_json(raw / DATASET_FILE)
        )
    except MemoryError:
        raise
    except Exception:  # these files were readable when they were preprocessed, so they have changed
        return False
    return (
        np.array_equal(fresh_label, label)
        and fresh_image.shape == image.shape
        and np.allclose(fresh_image, image, atol=_TOLERANCE, equal_nan=True)
    )


def _digest_of_files(files: list[Path]) -> str:
    digest = hashlib.sha256()
    for file in files:
        digest.update(hashlib.sha256(file.read_bytes()).digest() if file.exists() else b"absent")
    return digest.hexdigest()


def _digest_of_content(image: np.ndarray, label: np.ndarray) -> str:
    """In half precision, so that preprocessing the same files again gives the same digest."""
    content = image.astype(np.float16).tobytes() + label.astype(np.int16).tobytes()
    return hashlib.sha256(repr(image.shape).encode() + content).hexdigest()


def _refresh_ground_truth(preprocessed: Path, files_of: Mapping[str, list[Path]]) -> None:
    """nnU-Net validates against copies of the labels, which it renews only for files with a later time."""
    for case, (*_, label) in files_of.items():
        copy = preprocessed / "gt_segmentations" / label.name
        if label.name.startswith(case) and copy.exists() and not filecmp.cmp(label, copy, shallow=False):
            write_atomically(copy, label.read_bytes())
