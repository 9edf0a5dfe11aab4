import torch
from trainers import brief

from nnunetv2_swinmamba.ops.interface import Strings
from nnunetv2_swinmamba.training.losses.guiding import guiding_loss


def test_strings_learn_to_follow_a_slanting_vessel():
    rows, columns = torch.meshgrid(torch.arange(96.0), torch.arange(96.0), indexing="ij")
    vessel = ((columns - 40 - 0.5 * (rows - 40)).abs() < 2).float()[None, None]
    drift = torch.zeros(1, 6, 6, 2, 9, requires_grad=True)
    optimiser = torch.optim.Adam([drift], 0.2)
    for _ in range(60):
        optimiser.zero_grad()
        guiding_loss({1: Strings(drift, 8, 2)}, vessel).backward()
        optimiser.step()
    # The patch around pixel (40, 40): its string down the rows goes half a column for each row.
    torch.testing.assert_close(drift[0, 2, 2, 0, 1:-1].detach(), torch.arange(-3.0, 4), atol=0.6, rtol=0)


def test_the_trainer_adds_the_term(workspace):
    losses = []
    for weight in (0, 1):
        built = brief(plans=f"weight{weight}", guiding=weight)
        built.initialize()
        losses.append(built.optimise(next(built.get_dataloaders()[0]))["loss"])
    assert 0.1 < losses[1] - losses[0] < 1
