"""A training patch holds under every option of the loop that it edits, and repeats no pass that a detach can spare."""

import pytest

from tests.fixes.patching import patch, script_in
from tests.programs.runner import difference, run

SETUP = """
    import argparse

    parser = argparse.ArgumentParser()
    parser.add_argument("--kind", default="a")
    args = parser.parse_args([])
    G = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 5))
    D = nn.Sequential(nn.Linear(5, 6), nn.Tanh(), nn.Linear(6, 1))
    E = nn.Linear(5, 1)
    opt_g = torch.optim.SGD(G.parameters(), lr=0.2)
    opt_d = torch.optim.SGD(D.parameters(), lr=0.2)
    opt_e = torch.optim.SGD(E.parameters(), lr=0.2)
    scaler = torch.amp.GradScaler("cpu", init_scale=4.0)
    batches = [(torch.randn(7, 5), torch.randn(7, 3)) for _ in range(4)]

    def update(optimizer, loss):
        optimizer.zero_grad()
        loss.backward(retain_graph=True)
        optimizer.step()
"""
WEIGHTS = """
    result = {"weights": torch.cat([p.flatten() for net in (G, D, E) for p in net.parameters()])}
"""
# Each loop has the fault, and the text between « and » mends it by hand.
OPTIONS = {
    "loss types": """
        for real, z in batches:
            fake = G(z)
            update(opt_g, -D(fake).mean())
            if args.kind == "a":
                loss = D(fake«.detach()»).mean() - D(real).mean()
            elif args.kind == "b" or args.kind == "hinge":
                loss = F.relu(1 + D(fake«.detach()»)).mean()
            else:
                loss = D(fake«.detach()»).square().mean()
            update(opt_d, loss)
    """,
    "a conditional expression": """
        for real, z in batches:
            fake = G(z)
            update(opt_g, -D(fake).mean())
            loss = D(fake«.detach()»).mean() if args.kind == "a" else D(fake«.detach()»).square().mean()
            update(opt_d, loss)
    """,
    "an optional network": """
        for real, z in batches:
            fake = G(z)
            update(opt_g, -D(fake).mean())
            update(opt_d, D(fake«.detach()»).mean())
            if args.kind == "b":
                update(opt_e, E(fake«.detach()»).mean())
    """,
    "a scaler, with a shared pass": """
        for real, z in batches:
            score = D(G(z))
            loss = score.mean() - D(real).mean()
            update(opt_g, -score.mean())
            opt_d.zero_grad()
            if args.kind == "b":
                scaler.scale(loss).backward(«inputs=list(D.parameters())»)
                scaler.step(opt_d)
                scaler.update()
            else:
                loss.backward(«inputs=list(D.parameters())»)
                opt_d.step()
    """,
    "two losses after the step": """
        for real, z in batches:
            score = D(G(z))
            update(opt_d, score.mean() - D(real).mean())«; score = D(G(z))»
            if args.kind == "b":
                update(opt_g, -score.mean())
            else:
                update(opt_g, F.softplus(-score).mean())
    """,
    "a scaler, with a state": """
        G = nn.GRUCell(3, 5)
        opt_g, h = torch.optim.SGD(G.parameters(), lr=0.2), torch.zeros(7, 5)
        for real, z in batches:
            h = G(z, h«.detach()»)
            opt_g.zero_grad()
            if args.kind == "b":
                scaler.scale(F.mse_loss(h, real)).backward(retain_graph=True)
                scaler.step(opt_g)
                scaler.update()
            else:
                F.mse_loss(h, real).backward(retain_graph=True)
                opt_g.step()
    """,
    "a GRU or an LSTM": """
        G = nn.LSTM(3, 5) if args.kind == "b" else nn.GRU(3, 5)
        opt_g, h = torch.optim.SGD(G.parameters(), lr=0.2), None
        for real, z in batches:
            out, h = G(z, h)
            update(opt_g, F.mse_loss(out, real))
            «h = (h[0].detach(), h[1].detach()) if args.kind == "b" else h.detach()»
    """,
}


def broken(loop):
    return "".join(part.rpartition("»")[2] for part in loop.split("«"))


def mended(loop):
    return loop.replace("«", "").replace("»", "")


def result_with(kind, script):
    chosen = script.with_name("chosen.txt")
    chosen.write_text(script.read_text().replace("parse_args([])", f"parse_args(['--kind', '{kind}'])"))
    outcome = run(chosen)
    assert not outcome.failed, outcome.stderr
    return outcome.result


@pytest.mark.parametrize("name", OPTIONS)
def test_every_option_trains(name, tmp_path):
    script = script_in(tmp_path, SETUP, broken(OPTIONS[name]), WEIGHTS)
    patched = patch(script)
    reference = script_in(tmp_path, SETUP, mended(OPTIONS[name]), WEIGHTS, name="reference.txt")
    for kind in "abc":
        assert difference(result_with(kind, script), result_with(kind, reference)) is None, patched.fix.diff
    assert not any("branch" in caveat for caveat in patched.fix.caveats)
    assert "0x" not in patched.source


def test_a_branch_that_cannot_be_mended_is_named(tmp_path):
    loop = """
        kept = []
        for real, z in batches:
            fake = G(z)
            update(opt_g, -D(fake).mean())
            update(opt_d, D(fake).mean())
            if args.kind == "b":
                kept.append(E(real).square().mean())
                update(opt_e, torch.stack(kept).sum() * E.weight.norm() * G(z).exp().mean() + kept[0] * fake.sum())
                update(opt_g, torch.stack([*kept, fake.mean()]).sum())
                kept.append(G(z).mean())
    """
    patched = patch(script_in(tmp_path, SETUP, loop))
    line = patched.source.splitlines().index("        kept.append(E(real).square().mean())") + 1
    assert any(f"remains in the branch at line {line}," in caveat for caveat in patched.fix.caveats), patched.fix


def test_branches_beyond_the_limit_are_named(tmp_path, monkeypatch):
    monkeypatch.setattr("bot.limits.PATCH_ARMS", 1)
    patched = patch(script_in(tmp_path, SETUP, broken(OPTIONS["loss types"])))
    assert len(patched.added) == 2
    assert sum("not checked in the branch" in caveat for caveat in patched.fix.caveats) == 1


def test_no_patch_starves_an_optional_optimizer(tmp_path):
    loop = """
        for real, z in batches:
            score = D(G(z))
            loss = score.mean()
            if args.kind == "b":
                loss = loss + E(real).mean()
            update(opt_g, -score.mean())
            opt_d.zero_grad()
            loss.backward()
            opt_d.step()
            if args.kind == "b":
                opt_e.step()
    """
    script = script_in(tmp_path, SETUP, loop, 'result = {"learns": E.weight.grad is not None}')
    patched = patch(script)
    assert result_with("b", script)["learns"] if patched.fix else "without a gradient" in patched.finding.no_fix_reason


LATE_STEPS = {
    "the first is written by hand": """
        for real, z in batches:
            fake = G(z)
            G.zero_grad()
            F.mse_loss(fake, real).backward(retain_graph=True)
            with torch.no_grad():
                for p in G.parameters():
                    p -= 0.1 * p.grad
            update(opt_d, D(fake«.detach()»).mean())
    """,
    "the second waits for the epoch's end": """
        for real, z in batches:
            fake = G(z)
            update(opt_g, F.mse_loss(fake, real))
            D(fake«.detach()»).mean().backward()
        opt_d.step()
    """,
}


@pytest.mark.parametrize("name", LATE_STEPS)
def test_a_detach_is_preferred_to_a_second_pass(name, tmp_path):
    patched = patch(script_in(tmp_path, SETUP, broken(LATE_STEPS[name])))
    assert patched.source == script_in(tmp_path, SETUP, mended(LATE_STEPS[name]), name="reference.txt").read_text()
