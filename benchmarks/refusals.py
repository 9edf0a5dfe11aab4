"""Which pictures each shipped model refuses: python benchmarks/refusals.py EVERYDAY

Its own kind are images in SWINMAMBA_DATA, and some of them as other devices would give them. Of the other
kinds it gets some that the classifier never saw. EVERYDAY is a folder of JPEG photographs of anything else.
"""

import sys
from pathlib import Path

import numpy as np
from devices import DEVICES
from held_out import markdown_table

sys.path.append(str(Path(__file__).parents[1] / "recipes"))

from public_data import (
    HELD_OUT,
    Example,
    arcade,
    avascular_zones,
    dca1,
    other_photographs,
    photographs,
    rossa,
)

from nnunetv2_swinmamba import Segmenter
from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.images import read_image
from nnunetv2_swinmamba.inference.view import first_view
from nnunetv2_swinmamba.models.kinds import kind_probabilities


def is_refused(segmenter: Segmenter, image: np.ndarray) -> bool:
    manifest = segmenter.model.manifest
    try:
        # Far from any refusal, the network need not run.
        if kind_probabilities(first_view(image, manifest).to_model(image))[manifest.modality.kind] < 0.5:
            segmenter(image)
    except InputError:
        return True
    return False


def main() -> None:
    everything = {
        "fundus": [each for name in HELD_OUT for each in photographs(name)]
        + [Example(file.stem, file, file) for file in other_photographs(held_out=True)],
        "octa": rossa("test") + avascular_zones(),
        "coronary": dca1() + arcade("test"),
    }
    unseen = {
        "fundus": [each for name in HELD_OUT for each in photographs(name, held_out=True)],
        "octa": rossa("test")[::7],
        "coronary": dca1()[::9],
    }
    rows = []
    for kind, examples in everything.items():
        segmenter, cells = Segmenter.load(kind), []
        for pictures, should_be_refused in (
            (((each.name, each.image()) for each in examples), False),
            (
                (
                    (f"{each.name}, {row}", device(each.image(), each.label())[0])
                    for each in unseen[kind]
                    for row, device in DEVICES[kind].items()
                ),
                False,
            ),
            (
                ((each.name, each.image()) for other in unseen if other != kind for each in unseen[other]),
                True,
            ),
            (((file.name, read_image(file)) for file in sorted(Path(sys.argv[1]).glob("*.jpg"))), True),
        ):
            verdicts = {name: is_refused(segmenter, image) for name, image in pictures}
            cells.append(f"{sum(verdicts.values())} of {len(verdicts)}")
            if wrong := [name for name, verdict in verdicts.items() if verdict != should_be_refused]:
                print(
                    f"{kind} {'accepts' if should_be_refused else 'refuses'} {', '.join(wrong)}", flush=True
                )
        rows.append([f"`{kind}`", *cells])
    print(
        markdown_table(
            [
                "refused by",
                "its own kind",
                "from simulated devices",
                "the other two kinds",
                "everyday pictures",
            ],
            rows,
        )
    )


if __name__ == "__main__":
    main()
