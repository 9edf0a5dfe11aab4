"""Fundus photographs to choose settings on, so that CHASE-DB1 stays untouched for the reported scores."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from dataset_conversion.folder import convert_folder
from nnunetv2_swinmamba.inference.field_of_view import find_field
from nnunetv2_swinmamba.inference.view import FieldView

sys.path.append(str(Path(__file__).parents[1] / "recipes"))
from public_data import photographs

FIELD_DIAMETER = 1024


def convert_tuning_photographs(dataset_id: int) -> Path:
    """HRF and FIVES at about CHASE-DB1's scale. Two folds give as few training images as it has."""
    with TemporaryDirectory() as scratch:
        images, labels = Path(scratch, "images"), Path(scratch, "labels")
        images.mkdir()
        labels.mkdir()
        for example in photographs("HRF") + photographs("FIVES"):
            image = example.image()
            view = FieldView(find_field(image), image.shape, FIELD_DIAMETER)
            Image.fromarray(view.to_model(image)).save(images / f"{example.name}.png")
            Image.fromarray(view.labels_to_model(example.label()) > 0).save(labels / f"{example.name}.png")
        return convert_folder(images, labels, dataset_id, "Photographs", folds=2)
