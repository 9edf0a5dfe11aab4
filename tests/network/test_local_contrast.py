import torch

from nnunetv2_swinmamba.network.local_contrast import local_contrast


def striped():
    images = 0.05 * torch.randn(1, 1, 128, 256, generator=torch.Generator().manual_seed(0))
    images[..., 60:64, :] -= 0.3
    return images


def test_a_vessel_in_shadow_looks_like_one_in_the_light():
    gain = torch.linspace(0.3, 1, 256)
    depth = local_contrast(gain * (2 + striped()))[0, 0, 60:64].mean(0)
    assert 0.75 < depth[24:56].mean() / depth[-56:-24].mean() < 1
    assert depth.mean() < -1


def test_a_rim_does_not_hide_the_vessel_beside_it():
    plain, with_rim = striped(), striped()
    with_rim[..., :96] = -3
    near, far = (local_contrast(images)[..., 60:64, 104:120].mean() for images in (with_rim, plain))
    assert 0.8 < near / far < 1.3


def test_a_flat_tile_of_the_least_size_stays_flat():
    assert not local_contrast(torch.ones(2, 3, 32, 33)).any()
