import pytest
import torch
from trainers import brief

from nnunetv2_swinmamba.training.guards import stepwise_trainer


def test_a_kill_during_a_save_costs_only_the_steps_since_the_last(workspace, monkeypatch):
    schedule = {"epochs": 2, "iterations": 4}
    killed, save = brief(**schedule), torch.save

    def save_until_killed(checkpoint, path):
        if killed.lr_scheduler.completed_steps == 7:
            path.write(b"PK")
            raise KeyboardInterrupt
        save(checkpoint, path)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(stepwise_trainer, "SECONDS_BETWEEN_SAVES", -1)
        patch.setattr(torch, "save", save_until_killed)
        killed.run_training()
    resumed = brief(resume=True, **schedule)
    assert (resumed.current_epoch, resumed.lr_scheduler.completed_steps) == (1, 6)
    assert resumed.optimizer.param_groups[1]["lr"] == pytest.approx(0.02 * (1 - 6 / 8) ** 0.9)
    resumed.run_training()
    assert {int(state["step"]) for state in resumed.optimizer.state.values()} == {8}
    assert {len(values) for values in resumed.logger.get_checkpoint().values()} == {2}


@pytest.mark.parametrize("bad_step", [3, 4])
def test_divergence_stops_training_and_keeps_the_last_good_checkpoint(workspace, bad_step):
    training = brief(epochs=3)
    training.initialize()

    def diverge(*_):
        if training.lr_scheduler.completed_steps + 1 == bad_step:
            training.network.head[0].bias.data.fill_(torch.nan)

    training.optimizer.register_step_post_hook(diverge)
    with pytest.raises(SystemExit, match=r"stopped in epoch 1.*not finite"):
        training.run_training()
    resumed = brief(resume=True, epochs=3)
    assert resumed.current_epoch == 1
    assert all(parameter.isfinite().all() for parameter in resumed.network.parameters())


def overflowing(steps, **settings):
    """A run under float16 whose loss is infinite in these steps."""
    training = brief(**settings)
    training.grad_scaler = torch.GradScaler("cpu", init_scale=1.0)
    training.initialize()
    training.loss.register_forward_hook(
        lambda _, __, loss: loss * (torch.inf if training.lr_scheduler.completed_steps in steps else 1)
    )
    return training


def test_a_few_overflows_are_skipped(workspace):
    training = overflowing(range(1, 4), iterations=6)
    training.run_training()
    assert {int(state["step"]) for state in training.optimizer.state.values()} == {3}


@pytest.mark.parametrize(
    ("iterations", "cause"), [(30, "loss is not finite"), (15, "overflow float16 at every scale")]
)
def test_lasting_overflows_stop_training(workspace, iterations, cause):
    with pytest.raises(SystemExit, match=cause):
        overflowing(range(99), iterations=iterations).run_training()
