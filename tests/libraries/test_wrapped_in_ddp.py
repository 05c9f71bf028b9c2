"""Who wraps a model in DDP. The installed torch restores the buffers' versions, so these read as an older one."""

import pytest

from bot.doctor import diagnose
from bot.report import parse_report
from bot.source import SourceTree
from tests.libraries.cases import ERROR

START = """
import lightning as L
import torch
import transformers
from lightning.pytorch.strategies import DDPStrategy
from torch import nn

net, x = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6)), torch.randn(2, 4)
"""
TWICE = "model = {}\n(model(x) + model(x)).sum().backward()\n"
DDP = "nn.parallel.DistributedDataParallel"
TRANSFORMERS = """
class Contrastive(transformers.Trainer):
    def compute_loss(self, model, inputs, **kwargs):
        return (model(x) - model(x)).sum()

Contrastive(net, transformers.TrainingArguments("out"{})).train()
"""
LIGHTNING = """
class Gan(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.maker, self.critic = net, nn.Linear(6, 1)

    def training_step(self, batch, batch_idx, optimizer_idx):
        if optimizer_idx == 0:
            self.maker.requires_grad_(True)
            self.fake = self.maker(x)
            return self.critic(self.fake.detach()).sum()
        return self.fake.sum()

    def configure_optimizers(self):
        return [torch.optim.SGD(self.critic.parameters(), 0.1), torch.optim.SGD(self.maker.parameters(), 0.1)]

L.Trainer({}).fit(Gan())
"""
CASES = {
    "torch": (True, TWICE.format(f"{DDP}(net)"), ""),
    "torch, the old option": (False, TWICE.format(f"{DDP}(net, broadcast_buffers=False)"), ""),
    "torch, the old option left open": (True, TWICE.format(f"{DDP}(net, broadcast_buffers=None)"), ""),
    "torch, the new option": (False, TWICE.format(f"{DDP}(net, forward_sync_buffers=False)"), ""),
    "transformers on several GPUs": (True, TRANSFORMERS.format(""), "It fails on 4 GPUs."),
    "transformers, told not to": (False, TRANSFORMERS.format(", ddp_broadcast_buffers=False"), "It fails on 4 GPUs."),
    "Fabric's DataParallel": (False, TWICE.format("L.Fabric(strategy='dp').setup(net)"), ""),
    "Fabric's strategy": (True, TWICE.format("L.Fabric(strategy='ddp').setup(net)"), ""),
    "Lightning's DataParallel": (False, LIGHTNING.format("strategy='dp'"), ""),
    "Lightning on several GPUs": (True, LIGHTNING.format(""), "It fails on 4 GPUs."),
    "Lightning's strategy": (True, LIGHTNING.format("strategy='ddp_spawn'"), ""),
    "Lightning, told not to": (False, LIGHTNING.format("strategy=DDPStrategy(broadcast_buffers=False)"), ""),
}


def rules_found(program, words, torch):
    message = f"{ERROR}[torch.cuda.FloatTensor [6]] is at version 4; expected version 3 instead."
    report = parse_report(f"I ran `python train.py` with torch {torch}. {words}\n\nRuntimeError: {message}")
    findings = diagnose(report, SourceTree.from_files({"train.py": (START + program).encode()})).findings
    return [finding.rule for finding in findings]


@pytest.mark.parametrize("name", CASES)
def test_the_broadcast_is_blamed_only_where_there_is_one(name):
    broadcasts, program, words = CASES[name]
    assert ("ddp-buffer-broadcast" in rules_found(program, words, "1.13.1")) == broadcasts


def test_no_patch_writes_the_deprecated_option_for_a_torch_that_has_the_new_one():
    assert "ddp-buffer-broadcast" not in rules_found(CASES["torch"][1], "", "2.13.0")
