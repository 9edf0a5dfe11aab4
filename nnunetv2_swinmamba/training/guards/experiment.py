"""All folds in a results folder share its settings and data. nnU-Net would overwrite them at every start."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from nnunetv2_swinmamba.errors import InputError, some_of
from nnunetv2_swinmamba.files.dataset_json import DATASET_FILE, read_dataset_json
from nnunetv2_swinmamba.files.json_files import read_json, read_json_as, write_json
from nnunetv2_swinmamba.files.splits import SPLITS_FILE, read_splits, same_cases
from nnunetv2_swinmamba.models.loading import PLANS_FILE
from nnunetv2_swinmamba.models.settings import OVERRIDES_KEY, RECORD_KEY, recorded_settings

DIGESTS_FILE = "training_data.json"


def differences(stored: Any, wanted: Any, name: str = "") -> Iterator[str]:
    if isinstance(stored, Mapping) and isinstance(wanted, Mapping):
        for key in {**stored, **wanted}:
            yield from differences(stored.get(key), wanted.get(key), f"{name}.{key}" if name else key)
    elif stored != wanted and repr(stored) != repr(wanted):  # NaN differs from itself
        yield f"{name} (was {stored}, now {wanted})"


def _comparable(plans: Mapping[str, Any]) -> dict[str, Any]:
    """Each fact once, under its short name."""
    configuration = next(iter(plans["configurations"].values()))
    settings = recorded_settings(configuration).as_json() if RECORD_KEY in configuration else {}
    facts = {**plans, **settings, **configuration}
    repeated = ("configurations", "continue_training", "architecture", OVERRIDES_KEY, RECORD_KEY)
    return {key: value for key, value in facts.items() if key not in repeated}


def check_same_experiment(
    results: Path, preprocessed: Path, digests: Mapping[str, str], plans: Mapping[str, Any] | None = None
) -> None:
    """Refuse a results folder that began with other data, or with other `plans` if they are given."""
    found: list[str] = []
    if plans and (results / PLANS_FILE).exists():
        found += differences(_comparable(read_json(results / PLANS_FILE)), _comparable(plans))
    if (results / DATASET_FILE).exists():
        before, now = (read_dataset_json(folder) for folder in (results, preprocessed))
        found += differences(before.model_dump(by_alias=True), now.model_dump(by_alias=True))
    splits = [folder / SPLITS_FILE for folder in (results, preprocessed)]
    if all(map(Path.exists, splits)) and not all(map(same_cases, *map(read_splits, splits))):
        found.append(f"the cases of the folds in {SPLITS_FILE}")
    if (results / DIGESTS_FILE).exists():
        stored = read_json_as(results / DIGESTS_FILE, dict[str, str])
        if changed := sorted(case for case in {*stored, *digests} if stored.get(case) != digests.get(case)):
            found.append(f"the images or labels of {some_of(changed)}")
    if found:
        raise InputError(
            f"{results} was started with other settings or data: {'; '.join(found)}. "
            "Restore them, or give the new experiment its own name with `swinmamba plan --name`, "
            "or move that folder away."
        )


def record_data(results: Path, preprocessed: Path, digests: Mapping[str, str]) -> None:
    write_json(results / DIGESTS_FILE, digests)
    if (preprocessed / SPLITS_FILE).exists():
        write_json(results / SPLITS_FILE, read_json(preprocessed / SPLITS_FILE))
