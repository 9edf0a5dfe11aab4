"""Converting anyone's images and labels."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dataset_conversion.coco import CocoLabels
from dataset_conversion.raw_dataset import Case, write_dataset
from nnunetv2_swinmamba.errors import InputError, some_of
from nnunetv2_swinmamba.files.archives import unpacked
from nnunetv2_swinmamba.files.classes import parse_classes, read_classes
from nnunetv2_swinmamba.files.discovery import find_images
from nnunetv2_swinmamba.files.groups import assign_groups
from nnunetv2_swinmamba.files.masks import read_mask
from nnunetv2_swinmamba.files.names import folded, output_names, stem
from nnunetv2_swinmamba.files.nnunet_folders import dataset_folders
from nnunetv2_swinmamba.files.pairing import is_named_as_label, match_files

logger = logging.getLogger(__name__)


class Labelled(NamedTuple):
    cases: list[Case]
    read_label: Callable[[Path], np.ndarray]
    classes: list[str]
    doubts: list[str]  # about the pairing
    unlabelled: list[Path]  # the images that are left out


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
        if found.unlabelled and not found.doubts:
            logger.warning("Left out, having no label: %s", ", ".join(map(str, found.unlabelled)))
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
    images: Path,
    labels: Path,
    groups: str | None,
    classes: str | None,
    exclude: Sequence[Path],
    *,
    partly_labelled: bool = False,
) -> Iterator[Labelled]:
    """Pair images with their labels. Zips stay unpacked until the block ends.

    Args:
        images: A folder or zip.
        labels: A folder or zip, which may be the same one, or a COCO file.
        groups: The rule of `--groups`. Without it, each image is a group.
        classes: The text of `--classes`.
        exclude: Folders that are not searched.
        partly_labelled: Whether an image may lack a label. Beside a COCO file, it always may.
    """
    with ExitStack() as stack:
        image_folder = stack.enter_context(unpacked(images))
        is_coco = labels.suffix.lower() == ".json"
        if is_coco:
            image_files = find_images([image_folder], exclude)
            coco = CocoLabels(labels, image_names={image.name for image in image_files})
            category_of = _coco_classes(coco, labels, classes)
            class_names = list(category_of)
            label_folder = labels
            label_files = coco.paths_with(category_of.values())
            read_label: Callable[[Path], np.ndarray] = partial(
                coco.read_classes, categories=list(category_of.values())
            )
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
        optional = image_files if partly_labelled or is_coco else []
        pairs, doubts = match_files(image_files, label_files, (image_folder, label_folder), optional=optional)
        label_of = dict(pairs)
        names = _case_names(image_files)
        known_as = {image: (stem(image), image.relative_to(image_folder).as_posix()) for image in label_of}
        group_of = names if groups is None else assign_groups(groups, known_as)
        cases = [Case(names[image], image, label, group_of[image]) for image, label in pairs]
        unlabelled = [image for image in optional if image not in label_of]
        yield Labelled(cases, read_label, class_names, doubts, unlabelled)


def _coco_classes(coco: CocoLabels, file: Path, classes: str | None) -> dict[str, str]:
    """Each class's category: that of its name, or the one whose name or id follows its equals sign."""
    if not coco.categories:
        raise InputError(f"{file}: has no polygons or run lengths")
    drawn = ", ".join(sorted(coco.categories))
    if not classes:
        if len(coco.categories) > 1:
            raise InputError(f"{file}: has the categories {drawn}. Name those to learn with --classes")
        return {"vessel": drawn}
    entries = [[part.strip() for part in entry.split("=", 1)] for entry in classes.split(",")]
    names = list(parse_classes(",".join(entry[0] for entry in entries)))
    known = {str(number): name for number, name in coco.name_of.items()}
    known |= {name: name for name in coco.name_of.values()}
    categories = [known.get(entry[-1], "") for entry in entries]
    if "" in categories or len(set(categories)) < len(categories) or coco.categories.isdisjoint(categories):
        raise InputError(f"{file}: --classes must give each class its own category among {drawn}")
    if left_out := coco.categories.difference(categories):
        logger.warning("Left out the categories that --classes does not name: %s", some_of(sorted(left_out)))
    return dict(zip(names, categories, strict=True))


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
