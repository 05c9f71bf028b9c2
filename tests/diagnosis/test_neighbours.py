"""The errors beside the overwritten save, through `diagnose`, `explain` and `scan`."""

import json

import pytest

from bot.doctor import explain
from bot.model.kinds import Error
from bot.model.scan import Options
from bot.render.json import render_json
from bot.render.markdown import render_comment
from bot.render.terminal import print_diagnosis
from bot.report import parse_report
from bot.rulebook.rules import load_rules
from bot.scan.scanner import scan_tree
from tests.diagnosis.support import ask, assert_located, blamed, code, marked, run, tree_of

LEAF = "RuntimeError: a view of a leaf Variable that requires grad is being used in an in-place operation."
SECOND = "RuntimeError: Trying to backward through the graph a second time"
each_rule = pytest.mark.parametrize("rule", [one for one in load_rules().values() if one.roles], ids=lambda one: one.id)

GAN = """
    maker, critic = nn.Linear(2, 4), nn.Linear(4, 1)
    makers, critics = (torch.optim.SGD(one.parameters(), lr=0.1) for one in (maker, critic))
    for _ in range(2):
        fake = maker(torch.randn(3, 2))
        critic(fake).mean().backward()  # origin
        critics.step()
        loss = -critic(fake).mean()  # overwrites
        loss.backward()
        makers.step()
"""
BANK = """
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer, self.bank = nn.Linear(4, 4), []

        def forward(self, x):
            hidden = self.layer(x).tanh()
            self.bank.append(hidden)  # origin
            return torch.cat(self.bank).sum()  # overwrites

    net = Net()
    for _ in range(2):
        net(torch.randn(2, 4)).backward()
"""
CACHE = """
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer, self.table = nn.Linear(4, 4), None

        def forward(self, x):
            if self.table is None:
                self.table = torch.arange(4.0).cos()
            return self.layer(x) * self.table  # overwrites

    @torch.inference_mode()  # origin
    def validate(net):
        net(torch.randn(2, 4))

    net = Net()
    validate(net)
    net(torch.randn(2, 4)).sum().backward()
"""
MARGINAL = """
    joint = nn.Linear(3, 3)(torch.randn(3, 3))
    rows = joint.sum(1).view(3, 1).expand(3, 3)  # origin
    rows[rows < 0] = 0  # overwrites
    rows.sum().backward()
"""
BASE = """
    both = nn.Linear(4, 4)(torch.randn(2, 4))
    left, right = both.chunk(2, 1)  # origin
    both += 1  # overwrites
    (left * right).sum().backward()
"""
HELPER = code("""
    def blank(table):
        rows = len(table)
        table[0] = 0  # overwrites
        return rows
""")


@pytest.mark.parametrize("with_traceback", [True, False])
@pytest.mark.parametrize("program", [GAN, BANK, CACHE, MARGINAL, BASE], ids=["gan", "bank", "cache", "expand", "base"])
def test_the_line_and_its_origin(tmp_path, program, with_traceback):
    files = {"train.py": code(program)}
    stderr = run(tmp_path, files).stderr
    diagnosis = ask(stderr if with_traceback else stderr.splitlines()[-1], files)
    assert_located(diagnosis, files)
    assert diagnosis.findings[0].origin.code.endswith("# origin")


def test_a_fault_that_the_traceback_does_not_end_at_is_not_blamed():
    files = {"train.py": code("nn.Embedding(3, 2).weight[0] = 0"), "tools.py": HELPER}
    body = f'Traceback (most recent call last):\n  File "tools.py", line 6, in blank\n    table[0] = 0\n{LEAF}'
    assert_located(ask(body, files), files)
    elsewhere = body.replace("tools.py", "mine.py")
    assert ask(elsewhere, files).verdict != "located"


def test_a_traceback_may_be_a_few_lines_off_but_not_show_other_code():
    files, frame = {"tools.py": HELPER}, 'Traceback (most recent call last):\n  File "tools.py", line 7, in blank\n'
    assert_located(ask(frame + LEAF, files), files)
    assert blamed(ask(f"{frame}    table[1] += rows\n{LEAF}", files)) == []


def test_a_write_inside_a_library_is_not_laid_to_its_caller():
    frames = '  File "tools.py", line 6, in blank\n  File "/venv/site-packages/peft/lora.py", line 9, in merge\n'
    assert blamed(ask(f"Traceback (most recent call last):\n{frames}{LEAF}", {"tools.py": HELPER})) == []


def test_an_answer_without_a_line_names_the_error_and_advises(capsys):
    diagnosis = ask(SECOND, {"tools.py": HELPER})
    print_diagnosis(diagnosis)
    for text in (" ".join(capsys.readouterr().out.split()), render_comment(diagnosis)):
        assert "`second-backward`" in text and "state.detach()" in text and "trace -- python train.py" in text
        assert "overwrote" not in text
    answer = json.loads(render_json(diagnosis))
    assert (answer["error"], answer["verdict"], answer["report"]["shape"]) == ("second-backward", "unlocated", None)


@each_rule
def test_every_format_words_the_finding_by_its_rule(tmp_path, capsys, rule):
    files = {"train.py": rule.broken}
    diagnosis = ask(run(tmp_path, files).stderr, files)
    print_diagnosis(diagnosis)
    for text in (" ".join(capsys.readouterr().out.split()), render_comment(diagnosis)):
        assert (
            rule.roles.line in text
            and f"`{rule.kind.error}`" in text
            and "overwrit" not in text.replace("overwritten tensor", "")
        )
    (finding,) = json.loads(render_json(diagnosis))["findings"]
    assert (finding["error"], finding["saved_at"]) == (rule.kind.error, None)


@each_rule
def test_explain_confirms_the_line(rule):
    files = {"train.py": rule.broken}
    explanation = explain(tree_of(files), *marked(files).pop())
    assert (explanation.ruling.outcome, explanation.finding.rule) == ("confirmed", rule.id)


def test_explain_compares_the_wording():
    files = {"train.py": load_rules()["parameter-edit"].broken.replace("weight[0] = 0", "weight.mul_(2)")}
    line = marked(files).pop()
    assert explain(tree_of(files), *line, parse_report(LEAF)).fits is False
    assert explain(tree_of(files), *line, parse_report(LEAF.replace("a view of ", ""))).fits is True


def alarms(text, **options):
    scan, _ = scan_tree(tree_of({"train.py": text}), Options(**options))
    return [alarm.finding.rule for alarm in scan.alarms]


@each_rule
def test_scan_finds_the_broken_example_and_not_the_fixed(rule):
    broken, fixed = (f"{text}torch.ones(1, requires_grad=True).backward()\n" for text in (rule.broken, rule.fixed))
    assert (alarms(broken), alarms(fixed)) == ([rule.id], [])
    assert alarms(broken, errors=frozenset(Error) - {rule.kind.error}) == []


@pytest.mark.parametrize(
    "text",
    [
        "total = torch.zeros(1, requires_grad=True).cuda()\ntotal += 1",
        "total = torch.zeros(1, requires_grad=True).to(device)\ntotal += 1",
        "import copy\nold = copy.deepcopy(nn.Linear(2, 2).requires_grad_(False))\nold.weight.mul_(0.9)",
        """
        cell, state = nn.RNNCell(4, 4), torch.zeros(1, 4)
        for x, is_new in loader:
            if is_new:
                state = state.detach()
            state = cell(x, state)
            state.sum().backward()
        """,
    ],
)
def test_scan_does_not_alarm_on_what_may_well_run(text):
    assert alarms(code(text) + "\nnn.Linear(1, 1)(torch.ones(1)).backward()\n") == []
