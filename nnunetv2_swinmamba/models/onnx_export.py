"""Saving a model as one ONNX file of standard operators, for images of any size."""

import json
import logging
import warnings
from importlib.metadata import version
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nnunetv2_swinmamba.errors import BackendError, InputError
from nnunetv2_swinmamba.files.atomic import write_atomically
from nnunetv2_swinmamba.models.loading import Model
from nnunetv2_swinmamba.ops.onnx_backend import PLACEHOLDER_DOMAIN, SCAN_BODIES, mean_over_pixels

OPSET = 18
TOLERANCE = 1e-3
_TRACED_SIZE = (200, 328)
_CHECKED_SIZES = ((96, 150), (257, 200))
_SMALLEST_SPREAD = 1e-8  # as in nnU-Net's z-score
# Like nnU-Net, the network sees the image without its black border. torch cannot export that crop.
_CROP = """crop (image) => (cropped, margins) {
    zero = Constant <value_float = 0.0> ()
    one = Constant <value_ints = [1]> ()
    none = Constant <value_ints = [0, 0]> ()
    axes = Constant <value_ints = [2, 3]> ()
    but_rows = Constant <value_ints = [0, 1, 3]> ()
    but_columns = Constant <value_ints = [0, 1, 2]> ()
    is_lit = Greater(image, zero)
    lit = Cast <to = 1> (is_lit)
    rows = ReduceMax <keepdims = 0> (lit, but_rows)
    columns = ReduceMax <keepdims = 0> (lit, but_columns)
    top = ArgMax(rows)
    left = ArgMax(columns)
    bottom = ArgMax <select_last_index = 1> (rows)
    right = ArgMax <select_last_index = 1> (columns)
    starts = Concat <axis = 0> (top, left)
    lasts = Concat <axis = 0> (bottom, right)
    stops = Add(lasts, one)
    cropped = Slice(image, starts, stops, axes)
    size = Shape <start = 2> (image)
    beyond = Sub(size, stops)
    margins = Concat <axis = 0> (none, starts, none, beyond)
}"""
_UNCROP = """uncrop (background, classes, margins) => (probabilities) {
    certain = Constant <value_float = 1.0> ()
    whole_background = Pad(background, margins, certain)
    whole_classes = Pad(classes, margins)
    probabilities = Concat <axis = 1> (whole_background, whole_classes)
}"""


class _Ensemble(nn.Module):
    """Pixel values -> the probabilities of the background, and those of the classes."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        description = model.manifest.description
        self.networks = nn.ModuleList(model.networks.values())
        self.is_transposed = description.plans["transpose_forward"][1] == 2
        self.ignores_black = any(description.planned.use_mask_for_norm)

    def forward(self, cropped: Tensor) -> tuple[Tensor, Tensor]:
        is_lit = cropped.amax(1, keepdim=True) > 0
        counted = is_lit.float() if self.ignores_black else torch.ones_like(cropped)

        def mean(values: Tensor) -> Tensor:
            return mean_over_pixels(values * counted) / mean_over_pixels(counted)

        centred = cropped - mean(cropped)
        images = counted * centred / mean(centred.square()).sqrt().clamp_min(_SMALLEST_SPREAD)
        images = images.mT if self.is_transposed else images
        logits = torch.stack([network(images) for network in self.networks])
        probabilities = (logits.mT if self.is_transposed else logits).mean(0).softmax(1)
        return probabilities[:, :1], probabilities[:, 1:]


@torch.no_grad()
def export_onnx(model: Model, path: Path) -> float:
    """Returns the largest difference from torch's probabilities. Nothing is written if that is too large."""
    description = model.manifest.description
    is_z_scored = set(description.planned.normalization_schemes) == {"ZScoreNormalization"}
    if model.architecture is None or not is_z_scored:
        raise InputError("Only SWinMamba models with nnU-Net's z-score normalisation export to ONNX.")
    if path.exists():
        raise InputError(f"{path} exists. Choose another name.")
    ensemble = _Ensemble(model).eval()
    exported = _traced(ensemble, description.channels)
    _complete(exported, description.channels, 1 + len(description.classes))
    onnx.helper.set_model_props(exported, _instructions(model))
    onnx.checker.check_model(exported)
    content = exported.SerializeToString()
    difference = _largest_difference(content, ensemble, description.channels)
    if not difference <= TOLERANCE:
        raise BackendError(
            f"The ONNX file would differ from torch by {difference:.1e}, so it was not written."
        )
    write_atomically(path, content)
    return difference


def _traced(ensemble: _Ensemble, channels: int) -> onnx.ModelProto:
    any_size = torch.export.Dim.DYNAMIC
    for talker in ("torch.onnx", "onnxscript"):
        logging.getLogger(talker).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):  # about torch's own internals
        program = torch.onnx.export(
            ensemble,
            (torch.rand(1, channels, *_TRACED_SIZE),),
            input_names=["cropped"],
            output_names=["background", "classes"],
            dynamic_shapes=[{2: any_size, 3: any_size}],
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program
    return program.model_proto


def _complete(model: onnx.ModelProto, channels: int, classes: int) -> None:
    """Fills in the scans and the crop, and removes the stack traces, which name the user's folders."""
    graph = model.graph
    for node in graph.node:
        del node.metadata_props[:]
        if node.domain == PLACEHOLDER_DOMAIN:
            body = onnx.compose.add_prefix_graph(
                onnx.parser.parse_graph(SCAN_BODIES[node.op_type]), f"{node.name}/"
            )
            outputs = [name or f"{node.name}/unused{number}" for number, name in enumerate(node.output)]
            node.CopyFrom(
                onnx.helper.make_node(
                    "Scan", node.input, outputs, node.name, body=body, num_scan_inputs=len(node.input) - 2
                )
            )
    crop, uncrop = (onnx.parser.parse_graph(text).node for text in (_CROP, _UNCROP))
    outer_names = {name for node in (*crop, *uncrop) for name in node.output} - {"cropped"}
    inner = onnx.helper.make_graph(graph.node, "", [], []).node
    assert outer_names.isdisjoint(name for node in inner for name in node.output)
    image, probabilities = (
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, planes, "height", "width"])
        for name, planes in (("image", channels), ("probabilities", classes))
    )
    nodes = [*crop, *inner, *uncrop]
    whole = onnx.helper.make_graph(nodes, "swinmamba", [image], [probabilities], graph.initializer)
    for weights in whole.initializer:
        del weights.metadata_props[:]
    graph.CopyFrom(whole)
    del model.opset_import[:]
    model.opset_import.append(onnx.helper.make_opsetid("", OPSET))


def _instructions(model: Model) -> dict[str, str]:
    """What a caller must do around the network."""
    manifest = model.manifest
    description = manifest.description
    is_lean = model.architecture is not None and model.architecture.body == "lean"
    facts = {
        "input": "float32 pixel values (1, channels, height, width), not normalised: RGB, or luma for grey",
        "output": "probabilities (1, classes, height, width), with the background first",
        "channels": str(description.channels),
        "classes": json.dumps(["background", *description.classes]),
        "threshold": "0.5" if len(description.classes) == 1 else "none: take the most probable class",
        "scale": "Give images at the scale of those that the model was trained on.",
        "tile": "2048" if is_lean else f"{1.5 * max(description.planned.patch_size):g}",
        "nnunetv2-swinmamba": version("nnunetv2-swinmamba"),
    }
    if manifest.field_diameter:
        facts["field_diameter"] = f"{manifest.field_diameter:g}"
        facts["scale"] = "Scale the round field to field_diameter pixels across, with 0 outside it."
    elif manifest.modality:
        facts["side"] = f"{manifest.modality.side:g}"
        facts["scale"] = (
            "Crop off margins and lettering, and scale the picture to the area of side × side pixels."
        )
    return facts


def _largest_difference(content: bytes, ensemble: _Ensemble, channels: int) -> float:
    session = onnxruntime.InferenceSession(content)
    generator = torch.Generator().manual_seed(0)
    differences = []
    for size in _CHECKED_SIZES:
        # Ridges of smooth noise pass for vessels, so the probabilities are not all near 0.
        noise = F.interpolate(torch.randn(1, 1, 6, 6, generator=generator), size, mode="bicubic")
        image = 20 + 200 * (8 * noise).abs().tanh() + 10 * torch.rand(1, channels, *size, generator=generator)
        (theirs,) = session.run(None, {"image": image.numpy()})
        differences.append(np.abs(theirs - torch.cat(ensemble(image), 1).numpy()).max())
    return float(np.max(differences))
