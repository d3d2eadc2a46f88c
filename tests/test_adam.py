"""Our Adam takes the steps that `torch.optim.Adam` takes."""

import pytest
import torch

from mollifier._runtime.adam import Adam

RATES, BETAS = {"early": 0.1, "late": 0.03}, (0.9, 0.95)


def parameters():
    start = torch.linspace(-2, 3, 6).reshape(2, 3)
    return {"early": start.clone().requires_grad_(), "late": start.T.clone().requires_grad_()}


def loss(values):
    return (values["early"] @ values["late"]).square().sum() + values["late"].sum()


@pytest.mark.parametrize("max_norm", [None, 1.0])
def test_a_late_parameter_counts_its_own_steps_and_a_resumed_run_goes_on(max_norm):
    ours, theirs = parameters(), parameters()
    adam = Adam(ours, RATES, BETAS, max_norm)
    groups = [{"params": [theirs[name]], "lr": rate} for name, rate in RATES.items()]
    reference = torch.optim.Adam(groups, betas=BETAS)
    for step in range(10):
        for values in (ours, theirs):
            values["late"].requires_grad_(step >= 4)
        adam.step(loss(ours))
        state, adam = adam.state(), Adam(ours, RATES, BETAS, max_norm)
        adam.resume(state)
        reference.zero_grad()
        loss(theirs).backward()
        torch.nn.utils.clip_grad_norm_(theirs.values(), max_norm or torch.inf)
        reference.step()
    torch.testing.assert_close(ours, theirs)


def test_a_gradient_that_is_not_finite_moves_nothing():
    values = parameters()
    Adam(values, RATES, BETAS, 1.0).step(loss(values) * torch.inf)
    torch.testing.assert_close(values, parameters())
