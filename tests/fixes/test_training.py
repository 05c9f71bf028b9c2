"""Training loops as people write them. After the patch each optimizer has had the gradient of its own loss alone."""

import pytest

from tests.fixes.patching import patch, script_in
from tests.programs.runner import difference, run

GAN = """
    G = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 5))
    D = nn.Sequential(nn.Linear(5, 6), nn.Tanh(), nn.Linear(6, 1))
    opt_g = torch.optim.SGD(G.parameters(), lr=0.2)
    opt_d = torch.optim.SGD(D.parameters(), lr=0.2)
    batches = [(torch.randn(7, 5), torch.randn(7, 3)) for _ in range(3)]
"""
WEIGHTS = """
    result = {name: torch.cat([p.flatten() for p in net.parameters()]) for name, net in (("G", G), ("D", D))}
"""
OWN_LOSSES = """
    def gradient(net, real, z):
        fake = D(G(z))
        loss = F.softplus(-fake).mean() if net is G else F.softplus(fake).mean() + F.softplus(-D(real)).mean()
        return torch.autograd.grad(loss, list(net.parameters()))

    for real, z in batches:
        for nets in {order}:
            for net, grads in [(net, gradient(net, real, z)) for net in nets]:
                for p, grad in zip(net.parameters(), grads):
                    p.data -= 0.2 * grad
"""
TOGETHER, D_FIRST, G_FIRST = "[[D, G]]", "[[D], [G]]", "[[G], [D]]"
LOSSES = """
    def losses(real, z):
        score = D(G(z))
        return F.softplus(score).mean() + F.softplus(-D(real)).mean(), F.softplus(-score).mean()
"""
SAMPLED_LOSSES = """
    def losses(real, z):
        torch.ones(1).multinomial(1)
        d_loss = F.softplus(D(G(z).detach())).mean() + F.softplus(-D(real)).mean()
        return d_loss, F.softplus(-D(G(z))).mean()
"""
LOOPS = {
    "cleared after each step": ("recompute", D_FIRST, "", """
        for real, z in batches:
            score = D(G(z))
            d_loss = F.softplus(score).mean() + F.softplus(-D(real)).mean()
            g_loss = F.softplus(-score).mean()
            d_loss.backward(retain_graph=True)
            opt_d.step()
            opt_d.zero_grad()
            g_loss.backward()
            opt_g.step()
            opt_g.zero_grad()
    """),
    "names used twice": ("reorder", TOGETHER, "", """
        for real, z in batches:
            x = G(z)
            x = D(x)
            g_loss = F.softplus(-x)
            g_loss = g_loss.mean()
            d_loss = F.softplus(x).mean()
            x = D(real)
            d_loss += F.softplus(-x).mean()
            opt_d.zero_grad()
            d_loss.backward(retain_graph=True)
            opt_d.step()
            opt_g.zero_grad()
            g_loss.backward()
            opt_g.step()
    """),
    "both losses from one function": ("recompute", D_FIRST, LOSSES, """
        for real, z in batches:
            d_loss, g_loss = losses(real, z)
            opt_d.zero_grad()
            d_loss.backward(retain_graph=True)
            opt_d.step()
            opt_g.zero_grad()
            g_loss.backward()
            opt_g.step()
    """),
    "a function that samples is not run twice": ("reorder", TOGETHER, SAMPLED_LOSSES, """
        for real, z in batches:
            d_loss, g_loss = losses(real, z)
            d_loss.backward()
            opt_d.step()
            opt_d.zero_grad()
            g_loss.backward()
            opt_g.step()
            opt_g.zero_grad()
    """),
    "a helper, and a function that samples": ("reorder", TOGETHER, SAMPLED_LOSSES, """
        def update(optimizer, loss):
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

        for real, z in batches:
            d_loss, g_loss = losses(real, z)
            update(opt_d, d_loss)
            update(opt_g, g_loss)
    """),
    "a helper, generator first": ("backward-inputs", TOGETHER, LOSSES, """
        def update(optimizer, loss):
            optimizer.zero_grad()
            loss.backward(retain_graph=True)
            optimizer.step()

        for real, z in batches:
            d_loss, g_loss = losses(real, z)
            update(opt_g, g_loss)
            update(opt_d, d_loss)
    """),
    "a loop over the optimizers": ("backward-inputs", TOGETHER, LOSSES, """
        for real, z in batches:
            d_loss, g_loss = losses(real, z)
            for optimizer, loss in ((opt_g, g_loss), (opt_d, d_loss)):
                optimizer.zero_grad()
                loss.backward(retain_graph=True)
                optimizer.step()
    """),
    "results kept on the model": ("reorder", TOGETHER, "", """
        class Model:
            def __init__(self):
                self.opt_g, self.opt_d = opt_g, opt_d

            def backward_d(self, real, z):
                self.score = D(G(z))
                loss = F.softplus(self.score).mean() + F.softplus(-D(real)).mean()
                loss.backward(retain_graph=True)

            def backward_g(self):
                F.softplus(-self.score).mean().backward()

            def optimize(self, real, z):
                self.opt_d.zero_grad()
                self.backward_d(real, z)
                self.opt_d.step()
                self.opt_g.zero_grad()
                self.backward_g()
                self.opt_g.step()

        model = Model()
        for real, z in batches:
            model.optimize(real, z)
    """),
    "a gradient scaler": ("recompute", D_FIRST, "", """
        scaler = torch.amp.GradScaler("cpu", init_scale=4.0)
        for real, z in batches:
            with torch.autocast("cpu", enabled=False):
                score = D(G(z))
                g_loss = F.softplus(-score).mean()
            opt_d.zero_grad()
            scaler.scale(F.softplus(score).mean() + F.softplus(-D(real)).mean()).backward(retain_graph=True)
            scaler.step(opt_d)
            opt_g.zero_grad()
            scaler.scale(g_loss).backward()
            scaler.step(opt_g)
            scaler.update()
    """),
    "losses in a dictionary": ("reorder", TOGETHER, "", """
        for real, z in batches:
            log = {}
            score = D(G(z))
            log["g"] = F.softplus(-score).mean()
            log["real"] = F.softplus(-D(real)).mean()
            log["d"] = F.softplus(score).mean() + log["real"]
            opt_g.zero_grad()
            opt_d.zero_grad()
            log["d"].backward(retain_graph=True)
            opt_d.step()
            log["g"].backward()
            opt_g.step()
    """),
    "the fake is not detached": ("detach-input", TOGETHER, "", """
        for real, z in batches:
            opt_g.zero_grad()
            opt_d.zero_grad()
            fake = G(z)
            g_loss = F.softplus(-D(fake)).mean()
            d_loss = F.softplus(D(fake)).mean() + F.softplus(-D(real)).mean()
            g_loss.backward(retain_graph=True)
            opt_g.step()
            d_loss.backward()
            opt_d.step()
    """),
    "a step written by hand": ("recompute", D_FIRST, "", """
        for real, z in batches:
            score = D(G(z))
            D.zero_grad()
            (F.softplus(score).mean() + F.softplus(-D(real)).mean()).backward(retain_graph=True)
            with torch.no_grad():
                for p in D.parameters():
                    p -= 0.2 * p.grad
            opt_g.zero_grad()
            F.softplus(-score).mean().backward()
            opt_g.step()
    """),
}  # fmt: skip


def trained_in(order, folder):
    return run(script_in(folder, GAN, OWN_LOSSES.format(order=order), WEIGHTS, name="reference.txt")).result


def test_the_orders_can_be_told_apart(tmp_path):
    results = [trained_in(order, tmp_path) for order in (TOGETHER, D_FIRST, G_FIRST)]
    assert all(difference(results[at], results[at - 1]) for at in range(3))


@pytest.mark.parametrize("name", LOOPS)
def test_each_optimizer_gets_its_own_gradient(name, tmp_path):
    strategy, order, helpers, loop = LOOPS[name]
    patched = patch(script_in(tmp_path, GAN, helpers, loop, WEIGHTS))
    assert patched.fix, patched.finding.no_fix_reason
    assert (patched.fix.strategy, patched.fix.safety) == (strategy, "review"), patched.fix.diff
    assert difference(patched.run.result, trained_in(order, tmp_path)) is None, patched.fix.diff


@pytest.mark.parametrize("name", ["a helper, generator first", "results kept on the model", "losses in a dictionary"])
def test_a_torch_without_inputs_gets_the_same_gradients(name, tmp_path):
    _, order, helpers, loop = LOOPS[name]
    script = script_in(tmp_path, GAN, helpers, loop, WEIGHTS)
    stderr = run(script).stderr.replace("of AsStrided,", "of TBackward,").replace(", check_nan=False", "")
    patched = patch(script, stderr, "I use torch 1.7.1.\n\n")
    assert "inputs=" not in patched.source
    assert difference(patched.run.result, trained_in(order, tmp_path)) is None, patched.fix.diff


@pytest.mark.parametrize(("name", "leaks"), [("the fake is not detached", True), ("names used twice", False)])
def test_a_leak_between_the_losses_is_disclosed(name, leaks, tmp_path):
    patched = patch(script_in(tmp_path, GAN, *LOOPS[name][2:], WEIGHTS))
    assert any("separate change to training" in caveat for caveat in patched.fix.caveats) == leaks


def test_an_action_that_was_taken_is_not_drawn_again(tmp_path):
    loop = """
        def act(z):
            logits = G(z)
            action = logits.softmax(1).multinomial(1)
            return action, logits.log_softmax(1).gather(1, action), logits

        for real, z in batches:
            action, log_probability, logits = act(z)
            reward = real.gather(1, action)
            opt_g.zero_grad()
            F.mse_loss(logits, real).backward(retain_graph=True)
            opt_g.step()
            opt_g.zero_grad()
            (-log_probability * reward).mean().backward()
            opt_g.step()
    """
    patched = patch(script_in(tmp_path, GAN, loop, WEIGHTS))
    assert (patched.fix.strategy, patched.added) == ("reorder", [])


RNN = """
    cell, head = nn.{kind}(3, 4), nn.Linear(4, 1)
    optimizer = torch.optim.SGD([*cell.parameters(), *head.parameters()], lr=0.2)
    chunks = [(torch.randn(2, 5, 3), torch.randn(5, 1)) for _ in range(3)]

    def update(loss):
        optimizer.zero_grad()
        loss.backward(retain_graph=True)
        optimizer.step()
"""
RNN_WEIGHTS = """
    result = {"weights": torch.cat([p.flatten() for p in optimizer.param_groups[0]["params"]])}
"""
TRUNCATED = """
    state = None
    for xs, y in chunks:
        out, state = cell(xs, state)
        update(F.mse_loss(head(out[-1]), y))
        state = state.detach() if torch.is_tensor(state) else (state[0].detach(), state[1].detach())
"""
CARRIED = {
    "starts as None": """
        state = None
        for xs, y in chunks:
            out, state = cell(xs, state)
            update(F.mse_loss(head(out[-1]), y))
    """,
    "handed on after the step": """
        state = None
        for xs, y in chunks:
            out, following = cell(xs, state)
            update(F.mse_loss(head(out[-1]), y))
            state = following
    """,
    "kept on the module": """
        class Model(nn.Module):
            def __init__(self):
                super().__init__()
                self.cell, self.state = cell, None

            def forward(self, xs):
                out, self.state = self.cell(xs, self.state)
                return head(out[-1])

        model = Model()
        for xs, y in chunks:
            update(F.mse_loss(model(xs), y))
    """,
    "advanced in the module's own loop": """
        class Model(nn.Module):
            def __init__(self):
                super().__init__()
                self.cell, self.state = cell, None

            def forward(self, xs):
                for t in range(2):
                    out, self.state = self.cell(xs[t : t + 1], self.state)
                return head(out[-1])

        model = Model()
        for xs, y in chunks:
            update(F.mse_loss(model(xs), y))
    """,
    "passed through a function": """
        def train_on(xs, y, state):
            for t in range(2):
                out, state = cell(xs[t : t + 1], state)
            update(F.mse_loss(head(out[-1]), y))
            return state

        carried = None
        for xs, y in chunks:
            carried = train_on(xs, y, carried)
    """,
}


@pytest.mark.parametrize("kind", ["GRU", "LSTM"])
@pytest.mark.parametrize("name", CARRIED)
def test_a_carried_state_is_cut_between_iterations_only(name, kind, tmp_path):
    setup = RNN.format(kind=kind)
    patched = patch(script_in(tmp_path, setup, CARRIED[name], RNN_WEIGHTS))
    assert patched.fix, patched.finding.no_fix_reason
    expected = run(script_in(tmp_path, setup, TRUNCATED, RNN_WEIGHTS, name="reference.txt")).result
    assert difference(patched.run.result, expected) is None, patched.fix.diff


def test_a_list_of_states_that_is_updated_item_by_item(tmp_path):
    loop = """
        states = [(torch.zeros(1, 5, 4), torch.zeros(1, 5, 4))]
        for xs, y in chunks:
            for t in range(2):
                out, states[0] = cell(xs[t : t + 1], states[0])
            update(F.mse_loss(head(out[-1]), y))
    """
    setup = RNN.format(kind="LSTM")
    patched = patch(script_in(tmp_path, setup, loop, RNN_WEIGHTS))
    expected = run(script_in(tmp_path, setup, TRUNCATED, RNN_WEIGHTS, name="reference.txt")).result
    assert difference(patched.run.result, expected) is None, patched.fix.diff


def test_networks_that_learn_from_each_other_keep_their_own_gradient(tmp_path):
    loop = """
        nets = [G, nn.Sequential(nn.Linear(3, 5), D)]
        optimizers = [opt_g, opt_d]
        for real, z in batches:
            outs = [net(z).sum(1) for net in nets]
            for i in range(2):
                loss = outs[i].square().mean() + F.mse_loss(outs[i], outs[1 - i]{})
                optimizers[i].zero_grad()
                loss.backward(retain_graph=True)
                optimizers[i].step()
    """
    patched = patch(script_in(tmp_path, GAN, loop.format(""), WEIGHTS))
    expected = run(script_in(tmp_path, GAN, loop.format(".detach()"), WEIGHTS, name="reference.txt")).result
    assert difference(patched.run.result, expected) is None, patched.fix.diff


def test_one_step_that_spoils_two_losses_gets_a_fix_for_each(tmp_path):
    loop = """
        V = nn.Linear(3, 1)
        opt_v = torch.optim.SGD(V.parameters(), lr=0.2)
        for real, z in batches:
            score = D(G(z))
            d_loss = F.softplus(score).mean() + F.softplus(-D(real)).mean()
            v_loss = F.mse_loss(V(z), score)
            g_loss = F.softplus(-score).mean()
            opt_d.zero_grad()
            d_loss.backward(retain_graph=True)
            opt_d.step()
            opt_v.zero_grad()
            v_loss.backward(retain_graph=True)
            opt_v.step()
            opt_g.zero_grad()
            g_loss.backward()
            opt_g.step()
    """
    patched = patch(script_in(tmp_path, GAN, loop, WEIGHTS))
    assert "v_loss = F.mse_loss(V(z), score.detach())" in patched.added
    assert difference(patched.run.result, trained_in(D_FIRST, tmp_path)) is None, patched.fix.diff


def test_a_carried_value_that_can_be_a_number_is_tested_first(tmp_path):
    loop = """
        weight = 1.0
        for limit, (real, z) in zip((0.0, 0.0, 99.0), batches):
            penalty = G(z).square().mean()
            weight = max(0, weight + penalty - limit)
            opt_g.zero_grad()
            (weight * penalty).backward(retain_graph=True)
            opt_g.step()
    """
    assert patch(script_in(tmp_path, GAN, loop)).added == ["if torch.is_tensor(weight):", "weight = weight.detach()"]


@pytest.mark.parametrize(
    "loop",
    [
        """
        real, z = batches[0]
        fake = G(z)
        for _ in range(3):
            opt_g.zero_grad()
            F.mse_loss(fake, real).backward(retain_graph=True)
            opt_g.step()
        """,
        """
        real, z = batches[0]
        fake = G(z)
        for _ in range(3):
            loss = F.mse_loss(fake, real)
            fake = G(z)
            opt_g.zero_grad()
            loss.backward()
            opt_g.step()
        """,
    ],
    ids=["before the loop", "an iteration ahead"],
)
def test_a_forward_pass_that_is_to_be_trained_is_not_detached(loop, tmp_path):
    plain = """
        real, z = batches[0]
        for _ in range(3):
            opt_g.zero_grad()
            F.mse_loss(G(z), real).backward()
            opt_g.step()
    """
    patched = patch(script_in(tmp_path, GAN, loop, WEIGHTS))
    assert patched.fix.strategy == "recompute"
    expected = run(script_in(tmp_path, GAN, plain, WEIGHTS, name="reference.txt")).result
    assert difference(patched.run.result, expected) is None, patched.fix.diff
