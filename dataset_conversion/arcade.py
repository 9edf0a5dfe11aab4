"""ARCADE's `syntax` task: 1500 X-ray coronary angiograms, with polygons of the named segments."""

from pathlib import Path

from dataset_conversion.coco import CocoLabels
from dataset_conversion.published import opened_sources, pick_files
from dataset_conversion.raw_dataset import Case, write_dataset
from nnunetv2_swinmamba.files.names import stem

_REFERENCE = "Popov et al., Scientific Data 11:20, 2024, doi:10.5281/zenodo.10390295"
_EXPECTATION = (
    "ARCADE has a folder syntax with train, val and test, each with images/ and a file such as "
    "annotations/train.json. Get it from https://doi.org/10.5281/zenodo.10390295"
)
_PARTS = ("train", "val", "test")


def convert_arcade(source: Path, dataset_id: int, *, overwrite: bool = False) -> Path:
    """All segments are vessel. The only fold is the official one, and `test` goes to imagesTs."""
    with opened_sources([source], _EXPECTATION) as files:
        cases: dict[str, list[Case]] = {}
        labels_of: dict[Path, CocoLabels] = {}
        for part in _PARTS:
            own = [file for file in files if _lies_in(file, part)]
            wanted = [("annotations", own, [f"{part}.json"])]
            ((annotations,),) = pick_files(wanted, [source], _EXPECTATION)
            labels = CocoLabels(annotations, ignored_categories=["stenosis"])
            numbers = list(map(stem, labels.paths))
            (images,) = pick_files([(f"images of {part}", own, numbers)], [source], _EXPECTATION)
            names = [f"{part}_{number}" for number in numbers]
            cases[part] = list(map(Case, names, images, labels.paths, names))
            labels_of |= dict.fromkeys(labels.paths, labels)
        return write_dataset(
            cases["train"] + cases["val"],
            dataset_id,
            "ARCADE",
            sources=[source],
            folds=[{part: [case.name for case in cases[part]] for part in ("train", "val")}],
            overwrite=overwrite,
            reference=_REFERENCE,
            read_label=lambda path: labels_of[path].read_mask(path),
            test_cases=cases["test"],
        )


def _lies_in(file: Path, part: str) -> bool:
    """The stenosis task has the same layout, and other images."""
    folder = file.absolute().parent.parent
    return folder.name == part and folder.parent.name != "stenosis"
