"""Converting anyone's images and labels."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from dataset_conversion.discovery import find_images, folded, output_names, stem, unpacked
from dataset_conversion.errors import InputError, raise_all
from dataset_conversion.nnunet_folders import dataset_folders
from dataset_conversion.pairing import is_named_as_label, match_files
from dataset_conversion.raw_dataset import Case, write_dataset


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
    """`images` and `labels` are folders or zips, and may be the same one. Returns the new raw folder."""
    with ExitStack() as stack:
        image_folder = stack.enter_context(unpacked(images))
        converted = dataset_folders("nnUNet_raw", dataset_id)
        if images.resolve() == labels.resolve():
            image_files, label_files = _tell_apart(image_folder, converted)
        else:
            label_folder = stack.enter_context(unpacked(labels))
            image_files = find_images([image_folder], exclude=[label_folder, *converted])
            label_files = find_images([label_folder], exclude=[image_folder, *converted])
        pairs, doubts = match_files(image_files, label_files)
        names = _case_names(image_files)
        group_of = names if groups is None else _match_groups(groups, image_files, image_folder)
        cases = [Case(names[image], image, label, group_of[image]) for image, label in pairs]
        return write_dataset(
            cases,
            dataset_id,
            name,
            sources=[images, labels],
            folds=folds,
            overwrite=overwrite,
            known_problems=doubts,
        )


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


def _match_groups(pattern: str, images: Sequence[Path], folder: Path) -> dict[Path, str]:
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise InputError(f"--groups '{pattern}' is not a regular expression: {error}") from error
    groups = {}
    for image in images:
        match = expression.search(stem(image)) or expression.search(image.relative_to(folder).as_posix())
        if match:
            groups[image] = "_".join(filter(None, match.groups())) or match[0]
    raise_all(
        f"--groups '{pattern}' finds no group in these names:",
        [str(image) for image in images if not groups.get(image)],
    )
    return groups
