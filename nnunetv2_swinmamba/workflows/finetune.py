"""`swinmamba finetune`: from a model and a few labelled images to a model for such images."""

import hashlib
import math
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dataset_conversion.folder import Labelled, labelled_images
from dataset_conversion.folds import grouped_folds
from dataset_conversion.prepared import write_prepared_dataset
from dataset_conversion.raw_dataset import Case, read_case
from nnunetv2_swinmamba.errors import InputError, WrongKindError, raise_all
from nnunetv2_swinmamba.evaluation.metrics import METRICS, score_masks
from nnunetv2_swinmamba.evaluation.results import Scores
from nnunetv2_swinmamba.files.atomic import draft_of
from nnunetv2_swinmamba.files.json_files import read_json, write_json
from nnunetv2_swinmamba.files.locks import LOCK_FILE, locked
from nnunetv2_swinmamba.files.nnunet_folders import dataset_folders
from nnunetv2_swinmamba.inference.segmenter import Segmenter
from nnunetv2_swinmamba.models.export import export_model, write_model
from nnunetv2_swinmamba.models.loading import Model, load_model
from nnunetv2_swinmamba.models.settings import recorded_settings
from nnunetv2_swinmamba.training.plans import plans_path, write_plans
from nnunetv2_swinmamba.vessels.roles import outputs_named
from nnunetv2_swinmamba.workflows.corrections import corrected_images
from nnunetv2_swinmamba.workflows.nnunet_steps import (
    counting_epochs,
    nnunet_inside,
    plan_and_preprocess,
    train_only,
)

_SHOWN_SCORES = ("dice", "cldice", "reach")
_WORK = "unfinished"
_DATASET_ID = 1
_PLANS = "finetune"
_ONE_HELD_OUT_IN = 5
_MOST_HELD_OUT = 30
_STEPS_IN_AN_EPOCH = 50
_SCHEDULE = {"batch_size": 1, "learning_rate": 1e-3, "validation_iterations": 1}


class Request(NamedTuple):
    images: Path | None
    labels: Path | None
    model: str
    output: Path
    steps: int
    corrected: Path | None = None  # a results folder, in place of images and labels
    groups: str | None = None
    classes: str | None = None
    device: str | None = None


def finetune(request: Request, announce: Callable[[str], None]) -> tuple[Scores, Scores]:
    """Returns the held-out images' mean scores before and after. Run again, it goes on where it stopped."""
    output = request.output
    examples = _examples(request)
    before = _starting_point(request)
    with examples as data:
        _check_files(data)
        training, held_out = _split(data.cases)
        with locked(output):
            _claim(output, _fingerprint(request, before.model, data))
            if data.unlabelled:
                announce(f"Using {len(data.cases)} images. {len(data.unlabelled)} more have no label.")
            announce(
                f"Training on {len(training)} images. Held out: {', '.join(case.name for case in held_out)}"
            )
            scores_before = _scores(before, held_out, data)
            announce(_line("Before", scores_before))
            with nnunet_inside(output / _WORK):
                tuned = _train(request, before, training, data)
            scores_after = _scores(Segmenter(tuned, before.device, before.options), held_out, data)
            announce(_line("After", scores_after))
            write_model(tuned, output)
            shutil.rmtree(output / _WORK)  # it holds copies of the images, and the model may be shared
    return scores_before, scores_after


def _examples(request: Request) -> AbstractContextManager[Labelled]:
    if request.corrected and not (request.images or request.classes):
        return corrected_images(request.corrected, request.groups)
    if request.images and request.labels and not request.corrected:
        given = request.images, request.labels, request.groups, request.classes
        return labelled_images(*given, exclude=[request.output], partly_labelled=True)
    raise InputError("Give either IMAGES and LABELS, or --corrected RESULTS, which needs no --classes.")


def _starting_point(request: Request) -> Segmenter:
    segmenter = Segmenter.load(request.model, device=request.device, force=True)
    if segmenter.model.architecture is None:
        raise InputError(
            f"{request.model} is no SWinMamba. Fine-tune it with nnUNetv2_train -pretrained_weights."
        )
    return segmenter


def _check_files(data: Labelled) -> None:
    problems = list(data.doubts)
    has_vessels = False
    for case in data.cases:
        try:
            has_vessels |= bool(read_case(case, data.read_label)[1].any())
        except InputError as error:
            problems.append(str(error))
    raise_all("Nothing was trained, because of these files:", problems)
    if not has_vessels:
        raise InputError("All labels are empty.")


def _split(cases: Sequence[Case]) -> tuple[list[Case], list[Case]]:
    groups = {case.name: case.group for case in cases}
    if (count := len(set(groups.values()))) < 2:
        raise InputError("Fine-tuning needs images of at least two patients, since one is held out.")
    folds = min(count, max(_ONE_HELD_OUT_IN, len(cases) // _MOST_HELD_OUT))
    held_out = set(grouped_folds(groups, folds)[-1]["val"])
    training = [case for case in cases if case.name not in held_out]
    return training, [case for case in cases if case.name in held_out]


def _fingerprint(request: Request, model: Model, data: Labelled) -> str:
    digest = hashlib.sha256(f"{model.digest()} {request.steps} {data.classes}".encode())
    for case in data.cases:
        digest.update(repr((case.name, case.group)).encode())
        digest.update(case.image.read_bytes())
        digest.update(data.read_label(case.label).tobytes())
    return digest.hexdigest()


def _claim(output: Path, fingerprint: str) -> None:
    record = output / _WORK / "request.json"
    if not record.exists():
        others = [path for path in output.iterdir() if path.name != LOCK_FILE]
        if others and (others != [record.parent] or any(record.parent.glob("[!.]*"))):
            raise InputError(f"{output} exists and is not an empty folder. Choose another.")
        write_json(record, fingerprint)
    elif read_json(record) != fingerprint:
        raise InputError(
            f"{output} was begun with other images, labels or options. Delete it, or choose another."
        )


def _train(request: Request, before: Segmenter, cases: Sequence[Case], data: Labelled) -> Model:
    work = request.output / _WORK
    channels = before.model.manifest.description.channels
    start = work / "start"
    if not start.exists():
        with draft_of(start) as draft:
            export_model(replace(before.model, layers={}), draft)
    if not dataset_folders("nnUNet_raw", _DATASET_ID):
        prepared = _as_the_model_sees_them(before, cases, data)
        write_prepared_dataset(prepared, _DATASET_ID, "Finetuning", channels, data.classes)
    settings = _settings(before.model, request.steps)
    with (work / "training.log").open("a", encoding="utf-8") as log:
        with redirect_stdout(log):
            plan_and_preprocess(_DATASET_ID)
            if not plans_path(_DATASET_ID, _PLANS):  # a run that has begun keeps its own
                write_plans(_DATASET_ID, _PLANS, settings)
        with counting_epochs(log, settings["epochs"]):
            trainer = train_only(_DATASET_ID, "all", "nnUNetTrainerSWinMamba", _PLANS, before.device, start)
    return _with_what_it_inherits(load_model(trainer.output_folder), before, cases)


def _with_what_it_inherits(tuned: Model, before: Segmenter, cases: Sequence[Case]) -> Model:
    manifest = before.model.manifest
    classes = tuned.manifest.description.classes
    modality = manifest.modality
    if modality and any(_is_of_another_kind(before, case) for case in cases[:_MOST_HELD_OUT]):
        modality = modality.model_copy(update={"kind": None})  # it must not refuse what it was trained on
    # The further networks are not tuned, and still suit the same kind of picture with the same classes.
    is_alike = modality == manifest.modality and len(classes) == len(manifest.outputs)
    layers = before.model.layers if is_alike else {}
    return replace(tuned, layers=layers).changed(
        layers=list(layers),
        field_diameter=manifest.field_diameter,
        modality=modality,
        connection=manifest.connection,
        outputs=outputs_named(classes, set(manifest.regions) & set(classes)),
    )


def _as_the_model_sees_them(
    segmenter: Segmenter, cases: Sequence[Case], data: Labelled
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    for number, case in enumerate(cases):
        image, label = read_case(case, data.read_label)
        view = segmenter.examine([image])[0].view
        to_model = view.shares_to_model if len(data.classes) == 1 else view.labels_to_model
        yield f"case{number}", view.to_model(image), to_model(label)


def _is_of_another_kind(segmenter: Segmenter, case: Case) -> bool:
    try:
        Segmenter(segmenter.model, segmenter.device, replace(segmenter.options, force=False))(case.image)
    except WrongKindError:
        return True
    return False


def _settings(model: Model, steps: int) -> dict[str, Any]:
    planned = model.manifest.description.planned
    epochs = math.ceil(steps / _STEPS_IN_AN_EPOCH)
    schedule = _SCHEDULE | {
        "epochs": epochs,
        "iterations": math.ceil(steps / epochs),
        "patch_size": max(planned.patch_size),
    }
    return recorded_settings(planned.model_dump(by_alias=True)).as_json() | schedule


def _scores(segmenter: Segmenter, cases: Sequence[Case], data: Labelled) -> Scores:
    """Of all classes together, so that a model of other classes can be compared too."""
    pairs = (read_case(case, data.read_label) for case in cases)
    scores = [score_masks(segmenter(image), label) for image, label in pairs]
    return {key: float(np.mean([each[key] for each in scores])) for key in _SHOWN_SCORES}


def _line(label: str, scores: Scores) -> str:
    numbers = (f"{METRICS[key].label} {METRICS[key].format(score)}" for key, score in scores.items())
    return f"{label}:".ljust(8) + ", ".join(numbers)
