"""Preparing new pictures for nnUNetv2_predict."""

import filecmp
from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from dataset_conversion.channel_files import CHANNEL_NAMES, write_channel_files
from nnunetv2_swinmamba.errors import InputError, raise_all
from nnunetv2_swinmamba.files.atomic import scratch_folder
from nnunetv2_swinmamba.files.dataset_json import DATASET_FILE, read_dataset_json
from nnunetv2_swinmamba.files.discovery import images_in
from nnunetv2_swinmamba.files.images import count_frames, read_frames
from nnunetv2_swinmamba.files.locks import locked
from nnunetv2_swinmamba.files.names import frame_name, output_names
from nnunetv2_swinmamba.files.nnunet_folders import VARIABLES, dataset_folders


def convert_images(inputs: Sequence[Path], dataset_id: int, output: Path) -> list[str]:
    """Write a case for each frame and return their names. Bad files are named after the rest are done."""
    channels, ending = _input_format(dataset_id)
    cases = []
    problems = []
    with images_in(inputs, exclude=[output]) as files, locked(output, wait=True):
        if any(source.parent.resolve() == output.resolve() for source in files):
            raise InputError(
                f"{output} holds input images, which nnU-Net would take for cases. Choose another"
            )
        names = output_names(files)
        for source, name in tqdm(names.items(), "Converting", unit="file", disable=None, leave=False):
            try:
                cases += _convert_file(files[source], name, channels, ending, output)
            except InputError as error:
                problems.append(str(error))
            except MemoryError:
                problems.append(f"{source}: there is not enough memory for it")
        raise_all(f"Wrote {len(cases)} images to {output}, but not these:", problems)
    return cases


def _convert_file(path: Path, name: str, channels: int, ending: str, output: Path) -> list[str]:
    count = count_frames(path)
    cases = [frame_name(name, index, count) for index in range(count)]
    with scratch_folder(output) as staging:
        for case, frame in zip(cases, read_frames(path), strict=True):
            write_channel_files(frame, channels, staging, case, ending)
        moves = {draft: output / draft.name for draft in sorted(staging.iterdir())}
        for draft, target in moves.items():
            if target.exists() and not filecmp.cmp(draft, target, shallow=False):
                raise InputError(
                    f"{path}: {target} exists and is another picture. Choose another output folder"
                )
        for draft, target in moves.items():
            draft.replace(target)
    return cases


def _input_format(dataset_id: int) -> tuple[int, str]:
    """The channel count and file ending, from the data set or else from a model trained on it."""
    folders = [folder for variable in VARIABLES for folder in dataset_folders(variable, dataset_id)]
    patterns = (DATASET_FILE, f"*/{DATASET_FILE}")
    files = [file for folder in folders for pattern in patterns for file in sorted(folder.glob(pattern))]
    if not files:
        raise InputError(f"found no data set or model with the id {dataset_id} in {', '.join(VARIABLES)}")
    description = read_dataset_json(files[0].parent)
    channels = len(description.channel_names)
    ending = description.file_ending
    if channels not in CHANNEL_NAMES or ending not in (".png", ".tif"):
        raise InputError(
            f"{files[0]}: describes {channels} channels in {ending} files. "
            "Pictures can be prepared for 1 or 3 channels in .png or .tif files"
        )
    return channels, ending
