"""A raw data set from arrays that were brought to a model's scale. Its one use is training on all cases."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from dataset_conversion.channel_files import write_channel_files
from dataset_conversion.raw_dataset import describe_dataset
from nnunetv2_swinmamba.files.atomic import draft_of
from nnunetv2_swinmamba.files.dataset_json import DATASET_FILE, LABEL_STEPS_KEY
from nnunetv2_swinmamba.files.json_files import write_json
from nnunetv2_swinmamba.files.nnunet_folders import nnunet_root

_LABEL_STEPS = 16


def write_prepared_dataset(
    cases: Iterable[tuple[str, np.ndarray, np.ndarray]],
    dataset_id: int,
    name: str,
    channels: int,
    classes: Sequence[str] = ("vessel",),
) -> Path:
    """Each case is a name, a canonical image and its labels.

    For one class, those are the share of each pixel that it covers. For several, they count `classes` from 1.
    """
    is_soft = len(classes) == 1
    target = nnunet_root("nnUNet_raw") / f"Dataset{dataset_id:03d}_{name}"
    with draft_of(target) as draft:
        images, labels = draft / "imagesTr", draft / "labelsTr"
        images.mkdir(parents=True)
        labels.mkdir()
        for case, image, label in cases:
            write_channel_files(image, channels, images, case)
            values = np.rint(label * _LABEL_STEPS) if is_soft else label
            Image.fromarray(values.astype(np.uint8)).save(labels / f"{case}.png")
        description = describe_dataset(name, channels, classes, len(list(labels.iterdir())))
        write_json(draft / DATASET_FILE, description | ({LABEL_STEPS_KEY: _LABEL_STEPS} if is_soft else {}))
    return target
