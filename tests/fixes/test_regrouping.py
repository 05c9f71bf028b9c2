"""Steps that have to be merged, or taken out of a loop. Each result is compared with a loop written from scratch."""

import re

import pytest

from tests.fixes.patching import patch, script_in
from tests.programs.runner import difference, run

NET = """
    trunk, head = nn.Linear(3, 4), nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 2))
    weights = [*trunk.parameters(), *head.parameters()]
    optimizer = torch.optim.SGD(weights, lr=0.2)
    batches = [torch.randn(5, 3) for _ in range(3)]

    def sampled(x):
        torch.ones(1).multinomial(1)  # so that the forward pass may not be repeated
        return head(trunk(x))
"""
WEIGHTS = """
    result = {"weights": torch.cat([p.flatten() for p in weights])}
"""
SUMMED = """
    for x in batches:
        out = sampled(x)
        optimizer.zero_grad()
        (out[:, 0].square().mean() + out[:, 1].abs().mean()).backward()
        optimizer.step()
"""
TWO_STEPS = """
    for x in batches:
        out = sampled(x)
        optimizer.zero_grad()
        out[:, 0].square().mean().backward(retain_graph=True)
        optimizer.step()
        {}
        out[:, 1].abs().mean().backward()
        optimizer.step()
"""
EPISODES = """
    for _ in range(2):
        scores = [sampled(x) for x in batches]
        for score in scores:
            optimizer.zero_grad()
            score.square().mean().backward()
            nn.utils.clip_grad_norm_(weights, 0.1)
            optimizer.step()
"""
EPISODES_SUMMED = """
    for _ in range(2):
        optimizer.zero_grad()
        sum(sampled(x).square().mean() for x in batches).backward()
        nn.utils.clip_grad_norm_(weights, 0.1)
        optimizer.step()
"""
EACH_OPTIMIZER = """
    def update(optimizers, losses):
        for i, (one, loss) in enumerate(zip(optimizers, losses)):
            one.zero_grad()
            loss.backward(retain_graph=True if i < len(optimizers) - 1 else False)
            one.step()

    both = [torch.optim.SGD(head.parameters(), lr=0.2), torch.optim.SGD(trunk.parameters(), lr=0.2)]
    for x in batches:
        out = sampled(x)
        update(both, [out[:, 0].square().mean(), out[:, 1].abs().mean()])
"""
EACH_BY_HAND = """
    for x in batches:
        out = sampled(x)
        grads = torch.autograd.grad(out[:, 1].abs().mean(), weights[:2], retain_graph=True)
        grads += torch.autograd.grad(out[:, 0].square().mean(), weights[2:])
        for p, grad in zip(weights, grads):
            p.data -= 0.2 * grad
"""


@pytest.mark.parametrize(
    ("loop", "reference", "caveat"),
    [
        (TWO_STEPS.format("pass"), SUMMED, "one update where there were two"),
        (TWO_STEPS.format("optimizer.zero_grad()"), SUMMED, "one update where there were two"),
        (EPISODES, EPISODES_SUMMED, "one update for the whole loop"),
        (EACH_OPTIMIZER, EACH_BY_HAND, "before any step"),
    ],
    ids=["two steps", "two steps and a clear", "a step for each recorded pass", "a loop over optimizers"],
)
def test_the_patch_trains_as_its_caveat_says(loop, reference, caveat, tmp_path):
    patched = patch(script_in(tmp_path, NET, loop, WEIGHTS))
    assert patched.fix, patched.finding.no_fix_reason
    assert caveat in patched.fix.caveats[0]
    expected = run(script_in(tmp_path, NET, reference, WEIGHTS, name="reference.txt")).result
    assert difference(patched.run.result, expected) is None, patched.fix.diff


DECAY = """
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)
"""
CLAMP = "for p in weights:\n{0}    p.grad.clamp_(-0.05, 0.05)"


def with_decay(loop):
    return re.sub(r"( +)optimizer.step\(\)", r"\g<0>\n\1scheduler.step()", loop)


def with_clamp(loop):
    return re.sub(r"( +)nn.utils.clip.*", lambda line: line[1] + CLAMP.format(line[1]), loop)


@pytest.mark.parametrize(
    ("loop", "reference"),
    [
        (with_decay(TWO_STEPS.format("pass")), with_decay(SUMMED)),
        (with_decay(EPISODES), with_decay(EPISODES_SUMMED)),
        (with_clamp(EPISODES), with_clamp(EPISODES_SUMMED)),
    ],
    ids=["two steps and a scheduler", "a loop and a scheduler", "clamping by hand"],
)
def test_what_belongs_to_a_step_goes_with_it(loop, reference, tmp_path):
    patched = patch(script_in(tmp_path, NET, DECAY, loop, WEIGHTS))
    assert any("scheduler" in caveat for caveat in patched.fix.caveats) == ("scheduler" in loop)
    expected = run(script_in(tmp_path, NET, DECAY, reference, WEIGHTS, name="reference.txt")).result
    assert difference(patched.run.result, expected) is None, patched.fix.diff


@pytest.mark.parametrize("clear", ["for p in weights: p.grad = None", "forget()"])
def test_steps_are_not_merged_over_code_that_may_clear_the_first_gradient(clear, tmp_path):
    forget = """
    def forget():
        for p in weights:
            p.grad = None
    """
    assert patch(script_in(tmp_path, NET, forget, TWO_STEPS.format(clear), WEIGHTS)).fix is None


def test_a_forward_pass_is_not_repeated_in_another_mode(tmp_path):
    loop = """
    for x in batches:
        head.train()
        out = head(trunk(x))
        head.eval()
        optimizer.zero_grad()
        out.square().mean().backward(retain_graph=True)
        optimizer.step()
        out.abs().mean().backward()
        optimizer.step()
    """
    assert patch(script_in(tmp_path, NET, loop, WEIGHTS)).fix.strategy == "reorder"


def test_epochs_over_one_forward_pass_are_not_turned_into_one_step(tmp_path):
    loop = """
    out = sampled(batches[0])
    for _ in range(3):
        optimizer.zero_grad()
        out.square().mean().backward(retain_graph=True)
        optimizer.step()
    """
    patched = patch(script_in(tmp_path, NET, loop, WEIGHTS))
    assert patched.fix is None
    assert "Compute it inside the loop" in patched.finding.no_fix_reason


def test_a_target_network_that_is_overwritten_is_cut_from_the_loss(tmp_path):
    loop = """
    target = nn.Sequential(nn.Linear(3, 4), nn.Linear(4, 2))
    other = nn.Sequential(nn.Linear(3, 4), nn.Linear(4, 2))
    for x in batches:
        goal = target(x){}
        for scale in (1, 2):
            loss = (sampled(x) - scale * goal).square().mean()
            optimizer.zero_grad()
            loss.backward(retain_graph=True)
            optimizer.step()
            target.load_state_dict(other.state_dict())
    """
    patched = patch(script_in(tmp_path, NET, loop.format(""), WEIGHTS))
    expected = run(script_in(tmp_path, NET, loop.format(".detach()"), WEIGHTS, name="reference.txt")).result
    assert difference(patched.run.result, expected) is None, patched.fix.diff
