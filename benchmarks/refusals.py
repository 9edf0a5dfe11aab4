"""Which pictures each shipped model refuses: python benchmarks/refusals.py

Its own kind are all images in SWINMAMBA_DATA, and some of them as other devices would give them. Of the other
kinds it gets those that the classifier never saw, and the everyday pictures that scikit-image and
scikit-learn install, in colour and in grey.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import skimage.data
import sklearn.datasets
from devices import DEVICES
from held_out import markdown_table

sys.path.append(str(Path(__file__).parents[1] / "recipes"))

from public_data import HELD_OUT, arcade, dca1, photographs, rossa

from nnunetv2_swinmamba import Segmenter
from nnunetv2_swinmamba.errors import WrongKindError
from nnunetv2_swinmamba.files.images import canonical_image, to_channels
from nnunetv2_swinmamba.inference.view import first_view
from nnunetv2_swinmamba.models.kinds import kind_probabilities

EVERYDAY = (
    "astronaut", "brick", "camera", "cat", "cell", "checkerboard", "clock", "coffee", "coins", "colorwheel",
    "grass", "gravel", "horse", "hubble_deep_field", "immunohistochemistry", "logo", "moon", "page", "rocket",
    "shepp_logan_phantom", "text",
)  # fmt: skip


def everyday_pictures() -> Iterator[tuple[str, np.ndarray]]:
    pictures = {name: getattr(skimage.data, name)() for name in EVERYDAY}
    pictures |= {name: sklearn.datasets.load_sample_image(name) for name in ("china.jpg", "flower.jpg")}
    for name, picture in pictures.items():
        yield name, (image := canonical_image(picture))
        if image.ndim == 3:
            yield f"{name} in grey", to_channels(image, 1)[0]


def is_refused(segmenter: Segmenter, image: np.ndarray) -> bool:
    manifest = segmenter.model.manifest
    # Far from any refusal, the network need not run.
    if kind_probabilities(first_view(image, manifest).to_model(image))[manifest.modality.kind] > 0.5:
        return False
    try:
        segmenter(image)
    except WrongKindError:
        return True
    return False


def main() -> None:
    everything = {
        "fundus": [each for name in HELD_OUT for each in photographs(name)],
        "octa": rossa("train_manual") + rossa("val") + rossa("test"),
        "coronary": dca1() + arcade("train") + arcade("val") + arcade("test"),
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
            (everyday_pictures(), True),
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
