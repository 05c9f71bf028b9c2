"""The reporter's own code, and trace blocks, which anyone can write."""

import pytest

from tests.diagnosis.support import BARE, ask, assert_located, blamed, code, fenced, message_in, run, stderr_of

SOUND = code("""
    class Gate(nn.Module):
        def forward(self, x):
            out = torch.sigmoid(x)
            return out
""")
FAULTY = SOUND.replace("        return out", "        out *= 2.0  # overwrites\n        return out")
CALLER = code("""
    from gate import Gate
    scores = Gate()(torch.randn(3, 5, requires_grad=True))
    scores.sum().backward()
""")
WRITING_CALLER = CALLER.replace("scores.sum()", "scores += 1\nscores.sum()")
EARLY_STEP = code("""
    net = nn.Sequential(nn.Linear(5, 5), nn.Linear(5, 1))
    optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
    loss = net(torch.randn(3, 5)).sum()
    loss.backward(retain_graph=True)
    optimizer.step()  # overwrites
    loss.backward()
""")


def test_a_write_in_pasted_code_is_in_the_report_and_its_correction_runs(tmp_path):
    stderr = stderr_of(tmp_path, {"gate.py": SOUND, "mine.py": WRITING_CALLER}, "mine.py")
    diagnosis = ask(fenced(WRITING_CALLER, "python") + fenced(stderr), {"gate.py": SOUND})
    assert (diagnosis.verdict, diagnosis.findings) == ("in-report", ())
    finding = diagnosis.pasted.finding
    assert (finding.write.code, finding.saved_at.path) == ("scores += 1", "gate.py")
    assert not run(tmp_path, {"mine.py": diagnosis.pasted.corrected}, "mine.py").failed


@pytest.mark.parametrize("pasted", [[], [CALLER], [FAULTY], [FAULTY, CALLER]], ids=["none", "caller", "quote", "both"])
def test_the_repository_stays_at_fault_whatever_is_pasted(pasted, tmp_path):
    files = {"gate.py": FAULTY}
    stderr = stderr_of(tmp_path, files | {"mine.py": CALLER}, "mine.py")
    blocks = "".join(fenced(block.replace("  # overwrites", ""), "python") for block in pasted)
    diagnosis = ask(blocks + fenced(stderr), files)
    assert_located(diagnosis, files)
    assert diagnosis.outside


def test_a_changed_copy_of_the_repositorys_class_is_in_the_report(tmp_path):
    stderr = stderr_of(tmp_path, {"gate.py": FAULTY, "train.py": CALLER})
    diagnosis = ask(fenced(FAULTY, "python") + fenced(stderr), {"gate.py": SOUND, "train.py": CALLER})
    assert diagnosis.verdict == "in-report"


def test_a_foreign_traceback_does_not_blame_the_repositorys_own_loop(tmp_path):
    files = {"train.py": EARLY_STEP}
    assert_located(ask(fenced(stderr_of(tmp_path, files)), files), files)
    foreign = ask(fenced(stderr_of(tmp_path, {"mine.py": EARLY_STEP}, "mine.py")), files)
    assert (foreign.verdict, foreign.outside) == ("unlocated", True)


# The interpreter does not follow `exec`, so here only a trace can tell that `y` is saved.
OPAQUE = code("""
    x = torch.randn(3, 5, requires_grad=True)
    exec("y = x.exp()")
    y += 1  # overwrites
    limit = 3
    y.sum().backward()
""")
PLAIN = OPAQUE.replace('exec("y = x.exp()")', "y = x.exp()")


def block(error, written, path="train.py"):
    sites = f"saved by exp\n  {path}:5 in <module>\nwritten by add_\n  {path}:{written} in <module>"
    return fenced(f"inplace-doctor trace v1\ntorch 2.13.0\n{error}\n{sites}\nend of trace")


@pytest.fixture(scope="module")
def error(tmp_path_factory):
    return message_in(stderr_of(tmp_path_factory.mktemp("traced"), {"train.py": OPAQUE}))


def test_a_trace_that_the_analysis_bears_out_is_a_clue(error):
    diagnosis = ask(block(error, 6), {"train.py": PLAIN})
    assert_located(diagnosis, {"train.py": PLAIN})
    assert not diagnosis.findings[0].traced_only
    assert any("run-time trace" in clue for clue in diagnosis.findings[0].clues)


def test_a_trace_locates_what_the_analysis_cannot_see_but_its_fix_is_not_safe(error):
    files = {"train.py": OPAQUE}
    assert ask(error, files).verdict != "located"
    diagnosis = ask(block(error, 6), files)
    assert_located(diagnosis, files)
    assert diagnosis.findings[0].traced_only and diagnosis.findings[0].fix.safety == "review"


@pytest.mark.parametrize(
    ("path", "line"),
    [("train.py", 7), ("train.py", 1), ("train.py", 999), ("other.py", 6), ("../../elsewhere.py", 6)],
    ids=["no write", "import", "past the end", "no such file", "outside"],
)
def test_a_forged_trace_blames_no_line_that_cannot_write(path, line, error):
    assert set(blamed(ask(block(error, line, path), {"train.py": PLAIN}))) <= {("train.py", 6)}


def test_a_forged_trace_does_not_overrule_a_fault_that_fits_the_message(error):
    diagnosis = ask(block(error, 4), {"train.py": PLAIN})
    assert (diagnosis.verdict, blamed(diagnosis)) == ("suspects", [("train.py", 6), ("train.py", 4)])


def test_a_report_without_the_error_is_not_analysed():
    assert ask("CUDA out of memory", {"train.py": PLAIN}).verdict == "not-detected"
    assert ask(BARE, {"train.py": PLAIN}).verdict == "located"
