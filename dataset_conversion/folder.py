"""Converting anyone's images and labels."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from dataset_conversion.coco import CocoLabels
from dataset_conversion.raw_dataset import Case, write_dataset
from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.archives import unpacked
from nnunetv2_swinmamba.files.discovery import find_images
from nnunetv2_swinmamba.files.groups import assign_groups
from nnunetv2_swinmamba.files.masks import read_mask
from nnunetv2_swinmamba.files.names import folded, output_names, stem
from nnunetv2_swinmamba.files.nnunet_folders import dataset_folders
from nnunetv2_swinmamba.files.pairing import is_named_as_label, match_files


def convert_folder(
    images: Path,
    labels: Path,
    dataset_id: int,
    name: str,
    *,
    groups: str | None = None,
    folds: int = 5,
    overwrite: bool = False,
) -> Path:
    """`images` and `labels` are folders or zips, and may be the same one. `labels` may be a COCO file.

    Returns the new raw folder.
    """
    with ExitStack() as stack:
        image_folder = stack.enter_context(unpacked(images))
        converted = dataset_folders("nnUNet_raw", dataset_id)
        read_label: Callable[[Path], np.ndarray] = read_mask
        if labels.suffix.lower() == ".json":
            coco = _of_one_category(labels)
            image_files, label_folder = find_images([image_folder], exclude=converted), labels
            label_files, read_label = coco.paths, coco.read_mask
        elif images.resolve() == labels.resolve():
            label_folder = image_folder
            image_files, label_files = _tell_apart(image_folder, converted)
        else:
            label_folder = stack.enter_context(unpacked(labels))
            image_files = find_images([image_folder], exclude=[label_folder, *converted])
            label_files = find_images([label_folder], exclude=[image_folder, *converted])
        pairs, doubts = match_files(image_files, label_files, roots=(image_folder, label_folder))
        names = _case_names(image_files)
        known_as = {image: (stem(image), image.relative_to(image_folder).as_posix()) for image in image_files}
        group_of = names if groups is None else assign_groups(groups, known_as)
        cases = [Case(names[image], image, label, group_of[image]) for image, label in pairs]
        return write_dataset(
            cases,
            dataset_id,
            name,
            sources=[images, labels],
            folds=folds,
            overwrite=overwrite,
            read_label=read_label,
            known_problems=doubts,
        )


def _of_one_category(file: Path) -> CocoLabels:
    labels = CocoLabels(file)
    if len(labels.categories) != 1:
        used = ", ".join(sorted(labels.categories)) or "none"
        raise InputError(f"{file}: must use one category, the vessels, but uses {used}")
    return labels


def _tell_apart(folder: Path, exclude: Sequence[Path]) -> tuple[list[Path], list[Path]]:
    files = find_images([folder], exclude)
    labels = [path for path in files if is_named_as_label(path.relative_to(folder))]
    images = [path for path in files if not is_named_as_label(path.relative_to(folder))]
    if not images or not labels:
        raise InputError(
            f"{folder}: cannot tell images from labels. Give two folders, or name the labels like x_mask.png"
        )
    return images, labels


def _case_names(images: Sequence[Path]) -> dict[Path, str]:
    names = output_names(images)
    taken = set(map(folded, names.values()))
    for image, name in names.items():
        # nnU-Net takes a preprocessed file that ends in _seg for another case's label.
        if name.endswith("_seg"):
            while folded(name) in taken:
                name += "_"
            names[image] = name
    return names
