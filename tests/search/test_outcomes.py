"""The outcome of one write's check. The line in question ends in `# overwrites`."""

import pytest

from bot import doctor, limits
from bot.engine import operators
from bot.internal_errors import STRICT
from bot.model.scan import Options
from bot.report import parse_report
from bot.scan.scanner import scan_tree
from bot.search import reasons
from bot.source import SourceTree
from tests.diagnosis.support import BARE, ask, code, marked, message_in, stderr_of, tree_of


def block(body, setup="pass", signature="x"):
    return code(
        f"""
        class Block(nn.Module):
            def __init__(self, width=4, strong=False):
                super().__init__()
                self.fc, self.strong = nn.Linear(width, width), strong
                {setup}

            def forward(self, {signature}):
                {body}
    """.replace("; ", "\n                ")
    )


def explained(files, report=None):
    [(path, line)] = marked(files)
    return doctor.explain(tree_of(files), path, line, report and parse_report(report))


SAVED = block("y = self.fc(x).relu(); y += x  # overwrites; return y")
CASES = {
    "a saved result": (SAVED, "confirmed", reasons.FAILS),
    "behind an option": (
        block("y = self.fc(x).exp(); if self.strong: y *= 2  # overwrites; return y"),
        "confirmed",
        reasons.FAILS,
    ),
    "in eval mode only": (
        block("y = self.fc(x).exp(); if not self.training: y *= 2  # overwrites; return y"),
        "confirmed",
        reasons.FAILS,
    ),
    "the call of an in-place module": (
        block("y = self.fc(x).sigmoid(); return self.drop(y)  # overwrites", "self.drop = nn.Dropout(0.5, True)"),
        "confirmed",
        reasons.FAILS,
    ),
    "the flag of an in-place module": (
        block("return self.drop(self.fc(x).sigmoid())", "self.drop = nn.Dropout(inplace=True)  # overwrites"),
        "confirmed",
        reasons.FAILS,
    ),
    "an argument": (block("x += 1.0  # overwrites; return self.fc(x)"), "latent", reasons.IF_GIVEN_SAVED),
    "state that a second call spoils": (
        block("self.scale *= 0.9  # overwrites; return self.fc(x) * self.scale", "self.scale = torch.ones(4)"),
        "latent",
        "it fails if it is called twice before one backward pass",
    ),
    "switched off by a constant": (
        "FAST = False\n" + block("y = self.fc(x).exp(); if FAST: y *= 2  # overwrites; return y"),
        "latent",
        "it fails if a constant that switches this code off is changed",
    ),
    "in a handler": (
        block("y = self.fc(x).exp(); try: x.check(); except ValueError: y *= 2  # overwrites; return y"),
        "latent",
        "it fails if an exception leads to this handler",
    ),
    "a result that nothing saves": (
        block("y = self.fc(x); y += x  # overwrites; return y"),
        "refuted",
        reasons.NOT_SAVED,
    ),
    "a counter": (block("n = 0; n += 1  # overwrites; return self.fc(x)"), "refuted", reasons.NO_TENSOR),
    "initialisation": (
        block("return self.fc(x)", "nn.init.zeros_(self.fc.bias)  # overwrites"),
        "refuted",
        reasons.SETUP,
    ),
    "a value from unread code": (
        "import cache\n" + block("y = cache.fetch(); y[0] = 1  # overwrites; return y"),
        "unknown",
        reasons.UNSEEN_TARGET,
    ),
    "an op that the table lacks": (
        block("y = self.fc(x).exp(); y.frobnicate_()  # overwrites; return y"),
        "unknown",
        reasons.UNMODELLED,
    ),
    "an ordinary call": (block("return self.fc(x)  # overwrites"), "not-a-write", reasons.NO_WRITE_OF_ITS_OWN),
    "plain arithmetic": (block("y = x + 1  # overwrites; return y"), "not-a-write", reasons.NO_WRITE),
}


@pytest.mark.parametrize("name", CASES)
def test_the_outcome_and_its_reason(name):
    source, outcome, reason = CASES[name]
    ruling = explained({"block.py": source}).ruling
    assert (ruling.outcome, ruling.reason, bool(ruling.gaps)) == (outcome, reason, outcome == "unknown")


def test_a_caller_in_another_file_confirms_a_latent_write():
    user = "from block import Block\n" + code("""
        def build():
            return nn.Sequential(nn.Linear(4, 4), nn.Tanh(), Block())
    """)
    assert explained({"block.py": CASES["an argument"][0], "user.py": user}).ruling.outcome == "confirmed"


def test_the_predicted_message_is_torchs_and_is_compared_with_a_report(tmp_path):
    files = {"train.py": SAVED + "Block()(torch.ones(3, 4)).sum().backward()\n"}
    message = message_in(stderr_of(tmp_path, files))
    explanation = explained(files, message)
    assert explanation.predicted.partition(" tensor ")[2] in message
    assert explanation.fits and "y = y + x" in explanation.finding.fix.diff
    assert explained(files, message.replace("Relu", "Tanh")).fits is False
    assert explained(files).fits is None


def test_coverage_accounts_for_every_write():
    files = {f"m{n}.py": CASES[name][0] for n, name in enumerate(("a saved result", "an argument", "a counter"))}
    coverage = ask(BARE, files | {"m3.py": CASES["a value from unread code"][0]}).coverage
    assert {outcome: count for outcome, _, count in coverage.tally} == dict.fromkeys(
        ("confirmed", "latent", "refuted", "unknown"), 1
    )


def test_a_rival_that_was_not_checked_keeps_the_verdict_a_suspect(monkeypatch):
    files = {"a.py": SAVED, "b.py": SAVED.replace("y += x", "y -= x")}
    assert ask(BARE, {"a.py": SAVED}).verdict == "located"
    monkeypatch.setattr(limits, "SEARCH_STEPS", 1)
    diagnosis = ask(BARE, files)
    assert (diagnosis.verdict, len(diagnosis.findings), diagnosis.coverage.count("unchecked")) == ("suspects", 1, 1)
    assert "step budget" in diagnosis.limits[0]


def test_an_internal_error_is_fatal_in_tests_and_a_gap_for_users(monkeypatch):
    monkeypatch.setattr(operators, "augmented", lambda *arguments: [][0])
    with pytest.raises(IndexError):
        ask(BARE, {"a.py": SAVED})
    monkeypatch.delenv(STRICT)
    diagnosis, ruling = ask(BARE, {"a.py": SAVED}), explained({"a.py": SAVED}).ruling
    assert (diagnosis.verdict, diagnosis.coverage.count("unknown")) == ("unlocated", 1)
    assert "internal IndexError" in diagnosis.limits[0]
    assert (ruling.outcome, ruling.gaps[0].kind) == ("unknown", "internal-error")


def test_an_error_outside_the_search_still_gives_an_answer(monkeypatch):
    monkeypatch.delenv(STRICT)
    monkeypatch.setattr("bot.diagnosis.answer.causes_of", lambda *arguments: {}[0])
    diagnosis = ask(BARE, {"a.py": SAVED})
    assert diagnosis.verdict == "unlocated" and "internal KeyError" in diagnosis.limits[0]


def test_a_guess_at_an_unseen_optimizer_is_latent_until_a_report_bears_it_out():
    source = code(
        """
        def train(model, optimizer, x):
            loss = model(x).sum()
            loss.backward(retain_graph=True)
            optimizer.step()  # overwrites
            loss.backward()
    """
    )
    files = {"steps.py": source}
    [(path, line)] = marked(files)
    report = (
        f'Traceback (most recent call last):\n  File "{path}", line {line + 1}, in train\n    loss.backward()\n{BARE}'
    )
    assert explained(files).ruling.outcome == "latent"
    assert explained(files, report).ruling.outcome == "confirmed"
    diagnosis = doctor.diagnose(parse_report(report), tree_of(files))
    assert (diagnosis.verdict, diagnosis.coverage.count("confirmed")) == ("located", 1)


def test_the_step_of_a_script_that_was_followed_in_full_is_refuted():
    script = """
        net = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
        optimizer = torch.optim.SGD(net.parameters(), lr=0.1)
        for _ in range(3):
            net(torch.ones(2)).sum().backward()
            optimizer.step()  # overwrites
    """
    assert explained({"train.py": code(script)}).ruling[:2] == ("refuted", reasons.NOT_SAVED)


def test_a_call_that_hands_a_tensor_to_unread_code_may_be_a_write():
    source = "import vendor\n" + block("y = self.fc(x).exp(); return vendor.boost(y)  # overwrites")
    ruling = explained({"block.py": source}).ruling
    assert (ruling.outcome, [gap.kind for gap in ruling.gaps]) == ("unknown", ["unseen-code"])


def test_a_guess_at_what_unread_code_saves_is_a_gap():
    source = "import vendor\n" + block("y = vendor.encode(self.fc(x)); y += 1  # overwrites; return y")
    ruling = explained({"block.py": source}).ruling
    assert (ruling.outcome, [gap.detail for gap in ruling.gaps]) == ("latent", [reasons.UNSEEN_SAVER])


def test_a_write_in_a_class_within_a_class_is_checked():
    source = b"class Outer:\n    class Inner:\n        table[0] = 1\n        def add(self, x):\n            x += 1\n"
    tree = SourceTree.from_files({"nested.py": source})
    assert scan_tree(tree, Options())[0].limits == ()
