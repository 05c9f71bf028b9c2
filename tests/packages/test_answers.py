"""A write in an installed package: whose line it is, and what the two patches do on real torch."""

import json
import subprocess

import pytest

from bot import doctor
from bot.cli.apply import apply_changes
from bot.diagnosis.answer import patched_findings
from bot.model.packages import Package
from bot.render.json import render_json
from bot.render.markdown import render_comment, render_pull_request
from bot.report import parse_report
from bot.source import SourceTree
from bot.source.environment import Environment
from tests.packages.support import END, LAYERS, PROGRAMS, START, install, line_of, write_files

FILE = "site-packages/blocks/layers.py"
HOOKS = "saved_tensors_hooks"
# The write, and the way round it once the package is read.
CASES = {
    "argument": ("x += self.offset", "shift(h.clone())"),
    "inside": ("gate += x", HOOKS),
    "flag": ("x.mul_(0.5)", "Halve(inplace=False)"),
    "read_again": ("x += self.offset", "torch.sigmoid(net(x)).clone()"),
    "alias": ("x += self.offset", "torch.sigmoid(net(x)).clone()"),
    "procedure": ("x -= 1", "torch.sigmoid(net(x)).clone()"),
    "own_module": ("return self.layer(x)", "Apply(nn.ReLU())"),
}


def diagnose(world, text, with_packages=True):
    tree = SourceTree.from_folder(world.project)
    diagnosis = doctor.diagnose(parse_report(text), tree)
    return doctor.follow_into_packages(diagnosis, tree, Environment.at(world.venv)) if with_packages else diagnosis


@pytest.mark.parametrize("program", CASES)
@pytest.mark.parametrize("source", ["block alone", "block", "log"])
def test_the_way_round_trains_as_the_program_means(world, program, source):
    world.write(program)
    meaning, (write, way_round) = world.train(copying=True), CASES[program]
    diagnosis = diagnose(world, world.log() if source == "log" else world.block(), source != "block alone")
    (finding,) = diagnosis.findings
    assert (diagnosis.verdict, finding.write.path, finding.write.line) == ("located", FILE, line_of(write))
    assert (finding.dependency.package, finding.dependency.called_at.path) == (
        Package("torch-blocks", "1.2.0"),
        "train.py",
    )
    assert (HOOKS if source == "block alone" else way_round) in finding.fix.diff
    assert [change.path for change in finding.fix.changes] == ["train.py"]
    apply_changes(world.project, finding.fix.changes)
    assert world.train() == meaning


@pytest.mark.parametrize("program", ["argument", "inside"])
def test_the_upstream_patch_applies_at_the_packages_root(world, program):
    world.write(program)
    meaning = world.train(copying=True)
    upstream = diagnose(world, world.block()).findings[0].dependency.upstream
    assert upstream.diff.startswith("--- a/blocks/layers.py\n") and not upstream.changes
    subprocess.run(["git", "apply"], cwd=world.site, input=upstream.diff.encode(), check=True)
    assert world.train() == meaning


def test_an_upstream_patch_that_a_caller_could_notice_needs_review(world):
    world.write("read_again")
    assert diagnose(world, world.block()).findings[0].dependency.upstream.safety == "review"


@pytest.mark.parametrize(
    ("program", "write"),
    [("torch_flag", "out = act(h)"), ("its_optimizer", "optimizer.step()"), ("own_write", "out += 1")],
)
def test_a_write_on_the_users_behalf_stays_their_line(world, program, write):
    world.write(program)
    for text in (world.block(), world.log()):
        diagnosis = diagnose(world, text)
        (finding,) = diagnosis.findings
        assert (diagnosis.verdict, finding.write.code, finding.dependency) == ("located", write, None)
        assert [change.path for change in finding.fix.changes] == ["train.py"]


@pytest.mark.parametrize("with_packages", [False, True])
def test_an_early_step_in_a_package_is_not_papered_over(world, with_packages):
    world.write("its_loop")
    diagnosis = diagnose(world, world.block(), with_packages)
    (finding,) = diagnosis.findings
    assert (finding.write.path, finding.write.line, finding.fix) == (FILE, line_of("optimizer.step()"), None)
    assert "outdated weights" in finding.no_fix_reason and "clone" not in render_comment(diagnosis)


def test_the_comment_names_the_package_and_links_only_the_repository(world):
    world.write("argument")
    diagnosis = diagnose(world, world.block(), with_packages=False)
    comment = render_comment(diagnosis, lambda path, first, last: f"https://example.test/{path}")
    assert "`torch-blocks 1.2.0`" in comment and f"`{FILE}:{line_of('x += self')}` overwrites" in comment
    assert "+=" not in comment and "example.test/train.py" in comment and "example.test/site" not in comment
    assert "`torch-blocks 1.2.0`" in render_pull_request(diagnosis.findings[0])[1]
    dependency = json.loads(render_json(diagnosis))["findings"][0]["dependency"]
    assert (dependency["name"], dependency["version"], dependency["path"], dependency["upstream"]) == (
        "torch-blocks",
        "1.2.0",
        "blocks/layers.py",
        None,
    )
    assert "+++ b/blocks/layers.py" in render_comment(diagnose(world, world.block()))


def test_a_block_without_a_package_line_names_the_package_by_its_folder(world):
    world.write("argument")
    earlier = world.block().replace("package torch-blocks 1.2.0\n", "")
    assert diagnose(world, earlier, with_packages=False).findings[0].dependency.package == Package("blocks")
    assert diagnose(world, earlier).findings[0].dependency.package == Package("torch-blocks", "1.2.0")


@pytest.mark.parametrize("line", ["package @everyone 1", "package a [x](y)", "package a 1 2", "package " + "a" * 500])
def test_only_a_name_and_a_version_are_taken_from_the_block(world, line):
    world.write("argument")
    assert parse_report(world.block().replace("package torch-blocks 1.2.0", line)).traced.package is None


def test_another_version_in_the_environment_is_not_passed_off_as_the_traced_one(world):
    world.write("argument")
    diagnosis = diagnose(world, world.block().replace("1.2.0", "1.1.0"))
    (finding,) = diagnosis.findings
    assert (finding.write.code, finding.dependency.upstream, finding.dependency.package.version) == ("", None, "1.1.0")
    assert "another version" in diagnosis.limits[0]


def test_in_the_packages_own_repository_the_write_is_an_ordinary_one(world):
    world.write("inside")
    block = world.block()
    write_files(world.project, {"src/blocks/__init__.py": "from .layers import *\n", "src/blocks/layers.py": LAYERS})
    (finding,) = diagnose(world, block).findings
    assert (finding.write.path, finding.dependency) == ("src/blocks/layers.py", None)


def test_a_script_that_is_not_in_the_repository_gets_advice_and_no_patch(world):
    world.write("argument")
    block = world.block()
    world.script.rename(world.project / "other.py")
    diagnosis = diagnose(world, block, with_packages=False)
    (finding,) = diagnosis.findings
    assert (finding.write.path, finding.fix, finding.dependency.called_at) == (FILE, None, None)
    assert "hand it a `.clone()`" in render_comment(diagnosis)


def test_no_hooks_are_offered_to_a_torch_without_them(world):
    world.write("inside")
    block = world.block()
    (finding,) = diagnose(world, block.replace(f"torch {world.fault().torch}", "torch 1.9.1"), False).findings
    assert finding.fix is None and "1.10" in finding.no_fix_reason


@pytest.mark.parametrize(
    "helper",
    [
        "from blocks import Gate\n\ngate = Gate(4)\n\n\ndef run(h):\n\treturn gate(h)\n",
        "import blocks\ngate = blocks.Gate(4)\nrun = lambda h: gate(h)\n",
        "import blocks\ngate = blocks.Gate(4)\ndef run(h): return gate(h)\n",
        "import blocks\ngate = blocks.Gate(4)\ndef it(h):\n    yield gate(h)\ndef run(h):\n    return next(it(h))\n",
    ],
)
def test_the_hooks_go_round_a_statement_that_runs_the_save(world, helper):
    write_files(world.site, {"blocks/__init__.py": "from .layers import Gate\n"})
    script = START + "import runpy, os\nrun = runpy.run_path(os.path.dirname(__file__) + '/helper.py')['run']\n"
    write_files(world.project, {"helper.py": helper, "train.py": script + "out = run(net(x))\n" + END})
    meaning = world.train(copying=True)
    (finding,) = patched_findings(parse_report(world.block()), SourceTree.from_folder(world.project))
    apply_changes(world.project, finding.fix.changes)
    assert world.train() == meaning


def test_an_answer_from_the_repository_alone_reads_no_package(world, monkeypatch):
    world.write("torch_flag")
    log = world.log()
    monkeypatch.setattr(Environment, "places_of", lambda *_: pytest.fail("the environment was read"))
    assert diagnose(world, log) == diagnose(world, log, with_packages=False)


def test_a_fault_in_a_package_that_the_program_never_calls_is_not_blamed(world):
    world.write("inside")
    log = world.log()
    world.script.write_text(START + PROGRAMS["inside"].replace("blocks.Gate(4)", "blocks.Apply(net)"))
    assert diagnose(world, log) == diagnose(world, log, with_packages=False)


def test_a_path_in_the_report_is_never_opened(world, tmp_path):
    world.write("inside")
    install(tmp_path / "other/site-packages")
    (world.site / "blocks").rename(world.site / "gone")
    for path in (f"{tmp_path}/other/site-packages/blocks", "site-packages/../../../../other/site-packages/blocks"):
        block = f"""inplace-doctor trace v1
RuntimeError: one of the variables needed for gradient computation has been modified by an inplace operation
written by add_
  train.py:10 in <module>
  {path}/layers.py:{line_of("gate += x")} in forward
"""
        assert diagnose(world, block).findings[0].write.code == ""
