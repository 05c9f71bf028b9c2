from bot.model.scan import Options
from bot.scan.scanner import scan_tree
from bot.source import SourceTree

WRITE = "out += x"
WRITE_LINE = 11
BLOCK = f"""\
import torch
from torch import nn

class Block(nn.Module):
    def __init__(self, width=4):
        super().__init__()
        self.layer = nn.Linear(width, width)

    def forward(self, x):
        out = torch.relu(self.layer(x))
        {WRITE}
        return out
"""
# The save is in one file and the write in another, and only a config turns the write on.
PROJECT = {
    "models/__init__.py": "",
    "models/body.py": """\
from torch import nn

class Body(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 4), nn.ReLU())

    def forward(self, x):
        return self.layers(x)
""",
    "models/head.py": """\
from torch import nn

class Head(nn.Module):
    def __init__(self, rate):
        super().__init__()
        self.dropout = nn.Dropout(rate, inplace=True)

    def forward(self, x):
        return self.dropout(x).sum()
""",
    "train.py": """\
import argparse
import torch
import yaml
from models.body import Body
from models.head import Head

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--config", default="configs/plain.yaml")
    with open(parser.parse_args().config) as file:
        config = yaml.safe_load(file)
    Head(config["rate"])(Body()(torch.randn(2, 4))).backward()
""",
    "configs/plain.yaml": "rate: 0.0\n",
    "configs/regularised.yaml": "rate: 0.5\n",
}


def scanned(files, fix=False, **options):
    tree = SourceTree.from_files({path: text.encode("utf-8", "surrogateescape") for path, text in files.items()})
    return scan_tree(tree, Options(**options), fix=fix)


def writes(files, **options):
    return [(alarm.finding.write.path, alarm.finding.write.line) for alarm in scanned(files, **options)[0].alarms]
