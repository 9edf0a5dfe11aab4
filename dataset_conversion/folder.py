"""Converting anyone's images and labels."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dataset_conversion.coco import CocoLabels
from dataset_conversion.raw_dataset import Case, write_dataset
from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.archives import unpacked
from nnunetv2_swinmamba.files.classes import parse_classes, read_classes
from nnunetv2_swinmamba.files.discovery import find_images
from nnunetv2_swinmamba.files.groups import assign_groups
from nnunetv2_swinmamba.files.masks import read_mask
from nnunetv2_swinmamba.files.names import folded, output_names, stem
from nnunetv2_swinmamba.files.nnunet_folders import dataset_folders
from nnunetv2_swinmamba.files.pairing import is_named_as_label, match_files


class Labelled(NamedTuple):
    cases: list[Case]
    read_label: Callable[[Path], np.ndarray]
    classes: list[str]
    doubts: list[str]  # about the pairing


def convert_folder(
    images: Path,
    labels: Path,
    dataset_id: int,
    name: str,
    *,
    groups: str | None = None,
    classes: str | None = None,
    folds: int = 5,
    overwrite: bool = False,
) -> Path:
    """Returns the new raw folder. See `labelled_images` for the inputs."""
    with labelled_images(images, labels, groups, classes, dataset_folders("nnUNet_raw", dataset_id)) as found:
        return write_dataset(
            found.cases,
            dataset_id,
            name,
            sources=[images, labels],
            folds=folds,
            overwrite=overwrite,
            read_label=found.read_label,
            known_problems=found.doubts,
            classes=found.classes,
        )


@contextmanager
def labelled_images(
    images: Path, labels: Path, groups: str | None, classes: str | None, exclude: Sequence[Path]
) -> Iterator[Labelled]:
    """`images` and `labels` are folders or zips, and may be the same one. `labels` may be a COCO file."""
    with ExitStack() as stack:
        image_folder = stack.enter_context(unpacked(images))
        if labels.suffix.lower() == ".json":
            coco = CocoLabels(labels)
            image_files, label_files, label_folder = find_images([image_folder], exclude), coco.paths, labels
            class_names, read_label = _coco_classes(coco, labels, classes)
        else:
            wanted = parse_classes(classes) if classes else None
            class_names = list(wanted or ["vessel"])
            read_label = partial(read_classes, classes=wanted) if wanted else read_mask
            if images.resolve() == labels.resolve():
                label_folder = image_folder
                image_files, label_files = _tell_apart(image_folder, exclude)
            else:
                label_folder = stack.enter_context(unpacked(labels))
                image_files = find_images([image_folder], exclude=[label_folder, *exclude])
                label_files = find_images([label_folder], exclude=[image_folder, *exclude])
        pairs, doubts = match_files(image_files, label_files, roots=(image_folder, label_folder))
        names = _case_names(image_files)
        known_as = {image: (stem(image), image.relative_to(image_folder).as_posix()) for image in image_files}
        group_of = names if groups is None else assign_groups(groups, known_as)
        cases = [Case(names[image], image, label, group_of[image]) for image, label in pairs]
        yield Labelled(cases, read_label, class_names, doubts)


def _coco_classes(
    coco: CocoLabels, file: Path, classes: str | None
) -> tuple[list[str], Callable[[Path], np.ndarray]]:
    """Each class is the category of its name, or the one whose name or id follows its equals sign."""
    used = ", ".join(sorted(coco.categories)) or "none"
    if not classes:
        if len(coco.categories) != 1:
            raise InputError(
                f"{file}: must use one category, the vessels, but uses {used}. Name them with --classes"
            )
        return ["vessel"], coco.read_mask
    entries = [[part.strip() for part in entry.split("=", 1)] for entry in classes.split(",")]
    names = list(parse_classes(",".join(entry[0] for entry in entries)))
    known = {str(number): name for number, name in coco.name_of.items()} | {
        name: name for name in coco.name_of.values()
    }
    categories = [known.get(entry[-1], "") for entry in entries]
    if "" in categories or len(set(categories)) < len(categories) or coco.categories - set(categories):
        raise InputError(f"{file}: --classes must name each of its categories once: {used}")
    return names, partial(coco.read_classes, categories=categories)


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
