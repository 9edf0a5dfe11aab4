"""Rebuild the classifier that tells the shipped models' kinds of picture from one another and from all else.

python recipes/kinds.py WORK

It trains on the models' own training images, and on half of FAZ/. Its other pictures are all generated,
by other_pictures.py.
"""

import io

import numpy as np
import safetensors.torch
import torch
import torch.nn.functional as F
from angiogram_labels import erased
from other_pictures import other_picture
from PIL import Image, ImageDraw, ImageFilter
from public_data import HELD_OUT, arcade, macular_scans, other_photographs, photographs, rossa
from steps import parser_for

from nnunetv2_swinmamba.files.images import read_image, to_display
from nnunetv2_swinmamba.inference.frame import find_frame
from nnunetv2_swinmamba.models.kinds import KINDS, OTHER, SIDE, WEIGHTS, KindClassifier

STEPS, BATCH, STORED_SIDE = 2500, 24, 256
SHARES = {"fundus": 0.2, "octa": 0.17, "coronary": 0.2, OTHER: 0.43}
_ANGIOGRAMS = 400
_MACULAR_COPIES = 8  # so that a dozen scans count beside ROSSA's 200


def training_pictures(rng: np.random.Generator) -> dict[str, list[Image.Image]]:
    def stored(image: np.ndarray) -> Image.Image:
        return Image.fromarray(to_display(image[find_frame(image)])).resize(
            (STORED_SIDE,) * 2, Image.Resampling.BILINEAR
        )

    angiograms = arcade("train")[:_ANGIOGRAMS]
    return {
        "fundus": [stored(each.image()) for name in HELD_OUT for each in photographs(name, held_out=False)]
        + [stored(read_image(file)) for file in other_photographs(held_out=False)],
        "octa": [stored(each.image()) for each in rossa("train_manual") + rossa("val")]
        + [stored(read_image(file)) for file in macular_scans(held_out=False)] * _MACULAR_COPIES,
        "coronary": [stored(each.image()) for each in angiograms]
        + [
            stored(erased(np.atleast_3d(each.image())[..., 0], each.label(), rng)) for each in angiograms[::8]
        ],
    }


def varied(picture: Image.Image, is_fundus: bool, rng: np.random.Generator) -> np.ndarray:
    """Another device's picture. All kinds get the same changes, so that none gives a kind away."""
    width, height = (
        picture.size * rng.uniform(0.9, 1, 2) * (rng.uniform(0.35, 1) if rng.random() < 0.5 else 1)
    )
    left, top = rng.random(2) * (np.array(picture.size) - [width, height])
    picture = picture.resize((SIDE, SIDE), Image.Resampling.BILINEAR, (left, top, left + width, top + height))
    if rng.random() < 0.25:
        picture = picture.filter(ImageFilter.GaussianBlur(rng.uniform(0.2, 1.1)))
    pixels = np.asarray(picture, np.float32) / 255
    if rng.random() < 0.25:
        pixels = pixels[..., [1, 1, 1]] if rng.random() < 0.5 else pixels.mean(2, keepdims=True).repeat(3, 2)
    if rng.random() < (0.8 if is_fundus else 0.25):
        pixels = (pixels @ (np.eye(3) + 0.5 * rng.random((3, 3)) ** 3)) ** np.exp(rng.normal(0, 0.25, 3))
        pixels *= np.exp(rng.normal(0, 0.3, 3))
    light = np.linspace(1, np.exp(rng.normal(0, 0.3)), SIDE)[:, None, None]
    pixels = (pixels / (pixels.max() or 1)) ** np.exp(rng.normal(0, 0.3)) * light * rng.uniform(0.3, 1.3)
    pixels += rng.standard_normal((SIDE, SIDE, 1), np.float32) * 0.03 * rng.random() ** 3
    picture = Image.fromarray((255 * pixels.clip(0, 1)).astype(np.uint8))
    if rng.random() < 0.2:  # a shutter, or an oval field
        opening, reach = Image.new("1", picture.size), rng.uniform(-0.08, 0.2, 4) * SIDE
        ImageDraw.Draw(opening).ellipse((*-reach[:2], *(SIDE + reach[2:])), 1)
        picture = Image.composite(
            picture, Image.new("RGB", picture.size, (int(rng.choice([0, 0, 20, 255])),) * 3), opening
        )
    if rng.random() < 0.15:
        ImageDraw.Draw(picture).text(
            tuple(rng.uniform(0, SIDE, 2)), "Name 01.02", "white", font_size=rng.uniform(3, 8)
        )
    if rng.random() < 0.15:
        picture.save(file := io.BytesIO(), "JPEG", quality=int(rng.integers(50, 95)))
        picture = Image.open(file)
    return np.rot90(np.asarray(picture), rng.integers(4))[:: rng.choice([1, -1])]


def main() -> None:
    work, rng = parser_for(__doc__).parse_args().work, np.random.default_rng(0)
    torch.manual_seed(0)
    pictures, classifier = training_pictures(rng), KindClassifier().to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(classifier.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 4e-3, total_steps=STEPS, pct_start=0.1)

    def example(kind: str) -> np.ndarray:
        picture = (
            other_picture(pictures, rng)
            if kind == OTHER
            else pictures[kind][rng.integers(len(pictures[kind]))]
        )
        return varied(picture, kind == "fundus", rng)

    for step in range(STEPS):
        labels = rng.choice(len(KINDS), BATCH, p=[SHARES[kind] for kind in KINDS])
        logits = classifier(torch.from_numpy(np.stack([example(KINDS[label]) for label in labels])))
        loss = F.cross_entropy(logits, torch.from_numpy(labels), label_smoothing=0.01)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
        if step % 100 == 0:
            print(f"step {step} of {STEPS}: loss {loss.item():.3f}", flush=True)
    work.mkdir(parents=True, exist_ok=True)
    weights = {name: tensor.contiguous() for name, tensor in classifier.half().state_dict().items()}
    safetensors.torch.save_file(weights, work / WEIGHTS.name)


if __name__ == "__main__":
    main()
