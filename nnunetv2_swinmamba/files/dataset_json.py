"""The part of nnU-Net's dataset.json that we read."""

from pathlib import Path

from pydantic import BaseModel, Field, StrictInt

from nnunetv2_swinmamba.files.json_files import read_json_as

DATASET_FILE = "dataset.json"
# With this key, a label is the share of its pixel that is vessel, in so many steps.
LABEL_STEPS_KEY = "swinmamba_label_steps"


class DatasetJson(BaseModel):
    channel_names: dict[str, str]
    labels: dict[str, int | list[int]]
    regions_class_order: list[int] | None = None
    file_ending: str
    case_count: StrictInt = Field(alias="numTraining")


def read_dataset_json(folder: Path) -> DatasetJson:
    return read_json_as(folder / DATASET_FILE, DatasetJson)
