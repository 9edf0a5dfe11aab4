"""Eq. 1 to 6 against loops that follow the paper symbol by symbol. x counts rows and y columns."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from nnunetv2_swinmamba.network.architecture import Architecture
from nnunetv2_swinmamba.network.block import SWinMambaBlock
from nnunetv2_swinmamba.ops import reference

C, H, W, L, S, ALPHA = 3, 16, 24, 9, 8, 2
CENTRE = L // 2
STRINGS = [(h, w, axis) for h in range(H // S) for w in range(W // S) for axis in (0, 1)]


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


@pytest.fixture(scope="module")
def block():
    torch.manual_seed(0)
    block = SWinMambaBlock(C, Architecture()).double()
    for parameter in block.tokenizer.parameters():
        torch.nn.init.normal_(parameter)
    return block


@pytest.fixture(scope="module")
def features():
    return torch.randn(H, W, C, dtype=torch.float64, generator=torch.Generator().manual_seed(1))


def anchors(block, features, h, w, axis):
    """Eq. 1 and 2."""
    layer = block.tokenizer.offsets
    kernel = layer.weight.reshape(-1, S, S, C).permute(0, 3, 1, 2) / math.sqrt(S * S * C)
    learned = F.conv2d(features.permute(2, 0, 1), kernel, layer.bias, stride=S).tanh()[:, h, w]
    delta = learned.reshape(2, L - 1)[axis].tolist()
    delta.insert(CENTRE, 0.0)
    points = {CENTRE: (h * S, w * S)}
    for i in range(1, CENTRE + 1):
        after = ALPHA * i, sum(ALPHA * delta[k] for k in range(CENTRE, CENTRE + i + 1))
        before = -ALPHA * i, sum(ALPHA * delta[k] for k in range(CENTRE - i, CENTRE + 1))
        for index, move in ((CENTRE + i, after), (CENTRE - i, before)):
            points[index] = h * S + move[axis], w * S + move[1 - axis]
    return [points[index] for index in range(L)]


def bilinear(features, x, y):
    value = torch.zeros(C, dtype=torch.float64)
    for row in (math.floor(x), math.floor(x) + 1):
        for column in (math.floor(y), math.floor(y) + 1):
            if 0 <= row < H and 0 <= column < W:
                value += (1 - abs(x - row)) * (1 - abs(y - column)) * features[row, column]
    return value


def windows(block, features, h, w, axis):
    """Eq. 3 and 4."""
    return [
        torch.stack([bilinear(features, x + m, y + n) for m in range(S) for n in range(S)])
        for x, y in anchors(block, features, h, w, axis)
    ]


def aggregate(bam, T):
    """Eq. 5. The Mamba layer itself is compared with mamba-ssm's elsewhere."""
    if bam.spectral:
        spectra = [np.fft.fft2(t.reshape(S, S, C).numpy(), axes=(0, 1), norm="ortho") for t in T]
        T = [torch.tensor(np.dstack([z.real, z.imag])).reshape(S * S, 2 * C) for z in spectra]
    S_f, S_b = torch.cat(T[: CENTRE + 1]), torch.cat(T[CENTRE:])
    forward = reference.mamba(S_f[None], bam.forward_mamba.weights())[0]
    backward = reference.mamba(S_b.flip(0)[None], bam.backward_mamba.weights())[0]
    out = (forward[-S * S :] + backward[-S * S :].flip(0)).reshape(S, S, -1).numpy()
    if bam.spectral:
        out = np.fft.ifft2(out[..., :C] + 1j * out[..., C:], axes=(0, 1), norm="ortho").real
    return torch.tensor(out)


def fuse(sffu, spatial, frequency):
    """Eq. 6 on one (s, s, C) patch."""
    mlp, kernel = sffu.channel_attention, sffu.spatial_attention.weight[0]
    CA = torch.sigmoid(mlp(spatial.mean((0, 1))) + mlp(spatial.amax((0, 1))))
    pooled = F.pad(torch.stack([spatial.mean(2), spatial.amax(2)]), (3, 3, 3, 3))
    fused = torch.empty_like(spatial)
    for m in range(S):
        for n in range(S):
            attn = torch.sigmoid((kernel * pooled[:, m : m + 7, n : n + 7]).sum()) * CA
            fused[m, n] = attn * spatial[m, n] + (1 - attn) * frequency[m, n]
    return fused


def test_tokens_follow_equations_1_to_4(block, features):
    strings = block.tokenizer(features[None])
    assert strings.drift.abs().max() > 2 * ALPHA
    tokens = reference.sample_windows(features[None], strings, torch.arange(H * W // S**2))
    expected = torch.stack([torch.stack(windows(block, features, *string)) for string in STRINGS])
    torch.testing.assert_close(tokens.flatten(0, 1), expected)


def test_block_follows_equations_1_to_6(block, features, monkeypatch):
    normalised, expected = block.norm(features), features.clone()
    for h, w, _ in STRINGS[::2]:
        both_axes = [windows(block, normalised, h, w, axis) for axis in (0, 1)]
        spatial, frequency = (
            block.output_norms[domain](sum(aggregate(block.domains[domain], T) for T in both_axes))
            for domain in ("spatial", "frequency")
        )
        expected[h * S : (h + 1) * S, w * S : (w + 1) * S] += fuse(block.fusion, spatial, frequency)
    monkeypatch.setenv("SWINMAMBA_BACKEND", "reference")
    torch.testing.assert_close(block(features.permute(2, 0, 1)[None])[0][0].permute(1, 2, 0), expected)
