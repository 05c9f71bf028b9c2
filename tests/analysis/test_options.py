"""Two branches would print the same message. Only the option's value says which of them ran."""

import re

import pytest

from tests.diagnosis.support import ask, blamed, code, fenced, message_in, stderr_of

MODEL = code("""
    def train(mode):
        y = torch.randn(3, 5, requires_grad=True).exp()
        if mode == "shift":
            y += 1
        elif mode == "scale":
            y *= 2
        y.sum().backward()
""")
WRITES = {"shift": ("model.py", 7), "scale": ("model.py", 9)}
ARGPARSE = """
import argparse
from model import train
parser = argparse.ArgumentParser()
parser.add_argument("-m", "--fuse-mode", default="MODE")
train(parser.parse_args().fuse_mode)
"""
YAML = """
import yaml
from model import train
with open("configs/base.yaml") as file:
    config = yaml.safe_load(file)
train(config["model"]["fuse"])
"""
CHOSEN_YAML = """
import argparse
import yaml
from model import train
parser = argparse.ArgumentParser()
parser.add_argument("--config", required=True)
train(yaml.safe_load(open(parser.parse_args().config))["fuse"])
"""
YACS = """
from yacs.config import CfgNode
from model import train
cfg = CfgNode()
cfg.MODEL = CfgNode()
cfg.MODEL.FUSE = "none"
cfg.merge_from_file("base.yaml")
train(cfg.MODEL.FUSE)
"""
MMCV = """
from mmcv import Config
from model import train
train(Config.fromfile("configs/run.py").model.fuse)
"""
PYTHON = "from model import train\nfrom settings import Settings\ntrain(Settings().fuse)\n"
NO_DEFAULT = ARGPARSE.replace("MODE", "none")
TWO_CONFIGS = {"train.py": CHOSEN_YAML, "configs/shift.yaml": "fuse: shift\n", "configs/scale.yaml": "fuse: scale\n"}

# name: (the files, what the reporter says). MODE stands for the option's value.
SOURCES = {
    "argparse default": ({"train.py": ARGPARSE}, ""),
    "YAML": ({"train.py": YAML, "configs/base.yaml": "model:\n  fuse: MODE\n"}, ""),
    "yacs": ({"train.py": YACS, "base.yaml": "MODEL:\n  FUSE: MODE\n"}, ""),
    "Python class": ({"train.py": PYTHON, "settings.py": "class Settings:\n    fuse = 'MODE'\n"}, ""),
    "Python config with a base": (
        {
            "train.py": MMCV,
            "configs/run.py": "_base_ = ['./base.py']\nmodel = dict(depth=2)\n",
            "configs/base.py": "model = dict(fuse='MODE', depth=1)\n",
        },
        "",
    ),
    "command line": ({"train.py": NO_DEFAULT}, fenced("python train.py --fuse-mode MODE")),
    "command line with =": ({"train.py": NO_DEFAULT}, "I ran `python train.py --fuse-mode=MODE`.\n"),
    "short option over a default": ({"train.py": ARGPARSE.replace("MODE", "shift")}, fenced("python train.py -m MODE")),
    "config on the command line": (TWO_CONFIGS, fenced("python train.py --config configs/MODE.yaml")),
    "shipped shell command": ({"train.py": NO_DEFAULT, "run.sh": "python train.py \\\n  --fuse-mode MODE\n"}, ""),
    "shell script that the report names": (
        {"train.py": NO_DEFAULT, **{f"{mode}.sh": f"python train.py --fuse-mode {mode}\n" for mode in WRITES}},
        "I ran `bash MODE.sh`.\n",
    ),
    "value in prose": ({"train.py": NO_DEFAULT}, "It fails when I set fuse_mode='MODE'.\n"),
}


@pytest.fixture(scope="module")
def error(tmp_path_factory):
    files = {"model.py": MODEL, "train.py": ARGPARSE.replace("MODE", "shift")}
    return message_in(stderr_of(tmp_path_factory.mktemp("options"), files))


@pytest.mark.parametrize("mode", WRITES)
@pytest.mark.parametrize("source", SOURCES)
def test_the_option_chooses_the_branch(source, mode, error):
    files, words = SOURCES[source]
    files = {"model.py": MODEL} | {path: re.sub(r"\bMODE\b", mode, text) for path, text in files.items()}
    diagnosis = ask(words.replace("MODE", mode) + fenced(error), files)
    assert (diagnosis.verdict, blamed(diagnosis)) == ("located", [WRITES[mode]])


def test_two_values_that_nothing_selects_are_only_suspects(error):
    diagnosis = ask(fenced(error), {"model.py": MODEL, "train.py": NO_DEFAULT})
    assert (diagnosis.verdict, set(blamed(diagnosis))) == ("suspects", set(WRITES.values()))
    assert all(finding.fix is None for finding in diagnosis.findings)


def test_a_traceback_cut_to_its_last_frame_still_ranks_the_default_first(error):
    frame = 'Traceback (most recent call last):\n  File "model.py", line 10, in train\n    y.sum().backward()\n'
    diagnosis = ask(fenced(frame + error), {"model.py": MODEL, "train.py": ARGPARSE.replace("MODE", "scale")})
    assert blamed(diagnosis)[:1] == [WRITES["scale"]]
