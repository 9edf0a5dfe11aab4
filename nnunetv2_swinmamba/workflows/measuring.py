"""`swinmamba measure`: from mask files to tables and a report. It needs no torch."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from nnunetv2_swinmamba.errors import InputError, raise_all
from nnunetv2_swinmamba.files.atomic import write_atomically
from nnunetv2_swinmamba.files.classes import Classes, classes_in, numbered, read_classes
from nnunetv2_swinmamba.files.discovery import find_images, images_in
from nnunetv2_swinmamba.files.formats import open_frames
from nnunetv2_swinmamba.files.gallery import Entry, refuse_to_replace_page, write_gallery
from nnunetv2_swinmamba.files.images import count_frames
from nnunetv2_swinmamba.files.locks import locked
from nnunetv2_swinmamba.files.mask_notes import MaskNotes, read_notes
from nnunetv2_swinmamba.files.masks import mask_in, read_field_of_view, read_mask
from nnunetv2_swinmamba.files.names import frame_name, output_names
from nnunetv2_swinmamba.files.pairing import match_files
from nnunetv2_swinmamba.files.prediction_record import RECORD_FILE, masks_within
from nnunetv2_swinmamba.files.spacing import Spacing, read_spacing
from nnunetv2_swinmamba.files.spreadsheet import refuse_to_replace_table, write_csv
from nnunetv2_swinmamba.files.stamps import stamp_of
from nnunetv2_swinmamba.vessels import outputs
from nnunetv2_swinmamba.vessels.measurement import IMAGE_COLUMNS, Row

TABLE_FILE, _COLUMNS = "images.csv", ("image", "class", *IMAGE_COLUMNS, "source", "cause")
_STAMP = "measure"


def measure_files(
    inputs: Sequence[Path],
    output: Path,
    pixel_size: float | None,
    field_of_view: Path | None,
    classes: Classes | None,
) -> int:
    """Returns the number of masks. Bad files are named once the others are done, and have an empty row."""
    spacing = None if pixel_size is None else Spacing.given(pixel_size)
    if (output / RECORD_FILE).exists():
        raise InputError(f"{output} belongs to `swinmamba predict`. Choose another output folder.")
    excluded = [output / outputs.PICTURES, *filter(None, [field_of_view])]
    with images_in(inputs, excluded, masks_within) as files, locked(output):
        refuse_to_replace_table(output / TABLE_FILE, _COLUMNS[:3])
        outputs.refuse_to_replace_tables(output)
        refuse_to_replace_page(output)
        files = {
            source: file
            for source, file in files.items()
            if not (field_of_view and file.samefile(field_of_view))
        }
        fields = _fields_of_view(files, field_of_view)
        rows: list[Row] = []
        entries, failures = [], {}
        for source, name in tqdm(output_names(files).items(), "Measuring", unit="file", disable=None):
            try:
                for image, labels, notes in _masks_in(files[source], name, classes, spacing):
                    measured = _measure_into(output, image, labels, notes, fields.get(source))
                    rows += [{"image": image, "source": str(source)} | row for row in measured]
                    entries.append(
                        Entry(image, [f"{outputs.PICTURES}/{image}.png"], outputs.headline(measured))
                    )
            except (InputError, MemoryError) as error:
                failures[str(source)] = (
                    str(error).removeprefix(f"{files[source]}: ") or "there is not enough memory"
                )
                rows.append({"image": name, "source": str(source), "cause": failures[str(source)]})
        write_csv(output / TABLE_FILE, rows, _COLUMNS)
        outputs.write_tables(output, [entry.name for entry in entries])
        notes_on_page = ["For research only. The numbers are in images.csv, segments.csv and junctions.csv."]
        write_gallery(output, "Vessel measurements", notes_on_page, outputs.LEGEND, entries, failures)
    raise_all(
        f"{len(entries)} masks are measured in {output}, but these files failed:",
        [f"{source}: {cause}" for source, cause in failures.items()],
    )
    return len(entries)


def _fields_of_view(masks: Mapping[Path, Path], given: Path | None) -> dict[Path, Path]:
    if given is None or given.is_file():
        return dict.fromkeys(masks, given) if given else {}
    pairs, doubts = match_files(
        list(masks),
        find_images([given]),
        roots=(None, given),
        role="field-of-view mask",
        allow_unused_labels=True,
    )
    raise_all("Nothing was measured, because of these files:", doubts)
    return dict(pairs)


def _masks_in(
    file: Path, name: str, classes: Classes | None, spacing: Spacing | None
) -> Iterator[tuple[str, np.ndarray, MaskNotes]]:
    count = count_frames(file)
    notes = read_notes(file) or MaskNotes(spacing=read_spacing(file))
    classes = classes or numbered(notes.classes)
    notes = notes.model_copy(update={"classes": list(classes), "spacing": spacing or notes.spacing})
    if count == 1:
        yield name, read_classes(file, classes) if classes else read_mask(file), notes
        return
    with open_frames(file) as frames:
        for index, frame in enumerate(frames.arrays):
            yield (
                frame_name(name, index, count),
                classes_in(frame, classes) if classes else mask_in(frame),
                notes,
            )


def _measure_into(
    output: Path, name: str, labels: np.ndarray, notes: MaskNotes, field: Path | None
) -> list[Row]:
    measured = outputs.measure_classes(labels, notes, read_field_of_view(field) if field else None)
    for folder, content in outputs.saved_files(measured, labels, None, _STAMP).items():
        path = output / folder / (name + (outputs.GRAPH_ENDING if folder == outputs.GRAPHS else ".png"))
        if path.exists() and stamp_of(path) != _STAMP:
            raise InputError(f"{path} exists and is not a result of ours. Choose another output folder")
        write_atomically(path, content)
    return outputs.image_rows(measured)
