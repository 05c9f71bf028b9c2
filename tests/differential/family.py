"""Programs that may raise any of the errors, and whether the analysis predicts the first one and its line."""

import sys
import traceback
from dataclasses import replace

from hypothesis import strategies

from bot.autograd.context import Context
from bot.engine import costs
from bot.faults.checkers import faults_in
from bot.faults.fault import Misuse
from bot.model.kinds import Error
from bot.report import parse_report
from bot.search.entries import script
from bot.search.runs import Runner
from bot.source import SourceTree
from tests.differential.comparison import TORCH, Comparison, Outcome, error_on_torch
from tests.differential.generator import Block, Program, write_program

_PATH = "program.py"
_RETURNED = ["x", "x.view_as(x)", "x * 2", "x.clone()", "(x + 1)[:]"]
_OVERLAPS = [
    "{x}[1:] = {x}[:-1]",
    "{x}[1:] = {x}[:-1].clone()",
    "{x}[:-1] += {x}[1:]",
    "{x}[..., 1:] = {x}[..., :-1]",
    "{x}[0] = {x}[1]",
    "{x} -= {x}[0]",
    "{x}[:1].copy_({x}[-1:])",
    "seen = {x} > 0; seen[seen] = False",
    "seen = {x} > 0; seen[seen] = ~seen[seen]",
    "seen = {x} > 0; seen[seen.clone()] = ~seen[seen]",
]


class RashBlock(Block):
    """It also does, now and then, what the plain one avoids."""

    def pick(self, shape=None, writable=False):
        return super().pick(shape, writable and self.random.random() < 0.85)

    def pieces(self):
        x = self.pick()
        if len(x.shape) > 1 and x.shape[-1] % 2 == 0:
            half = (*x.shape[:-1], x.shape[-1] // 2)
            template, shape = self.random.choice(
                [
                    ("{}.chunk(2, -1)[0]", half),
                    (f"torch.split({{}}, {half[-1]}, dim=-1)[1]", half),
                    ("{}.tensor_split(2, -1)[0]", half),
                    ("{}.chunk(2, -1)[1].clone()", half),
                    ("{}.unbind(0)[0]", x.shape[1:]),
                    ("[row for row in {}][0]", x.shape[1:]),
                ]
            )
            self.bind(template.format(x.name), shape, x.needs_grad, x.is_leaf)

    def expand(self):
        x = self.pick()
        forms = ["{x}[:1].expand{shape}", "{x}.mean(0, keepdim=True).expand_as({x})", "{x}.expand{shape}"]
        forms += ["{x}.sum(-1, keepdim=True).expand{shape}", "{x}[:1].expand{shape}.clone()"]
        self.bind(self.random.choice(forms).format(x=x.name, shape=f"({x.shape})"), x.shape, x.needs_grad, x.is_leaf)

    def overlap(self):
        if (x := self.pick(writable=True)) and len(x.shape) > 1:
            self.emit(self.random.choice(_OVERLAPS).format(x=x.name))

    def function(self):
        x, name = self.pick(), self.program.name("Function")
        self.program.definitions += [
            f"class {name}(torch.autograd.Function):",
            "    @staticmethod",
            f"    def forward(ctx, x): return {self.random.choice(_RETURNED)}",
            "    @staticmethod",
            "    def backward(ctx, gradient): return gradient",
        ]
        self.bind(f"{name}.apply({x.name})", x.shape, x.needs_grad)

    def hook(self):
        if self.layers:
            layer = self.random.choice(self.layers)
            self.emit(f"{layer.name}.register_full_backward_hook(lambda *given: None)")
            self.call_layer(layer)

    def switched_off(self):
        if self.tracks:
            with self.inside(f"with torch.{self.random.choice(['inference_mode', 'inference_mode', 'no_grad'])}():"):
                self.tracks = False
                self.random.choice([self.compute, self.compute, self.call_layer, self.view])()
                self.tracks = True

    def statements(self, least, most):
        rash = [self.pieces, self.pieces, self.expand, self.expand, self.overlap, self.function, self.hook]
        for _ in range(self.random.randint(least, most) // 2 + 1):
            if self.random.random() < 0.25:
                self.random.choice([*rash, self.switched_off, self.switched_off])()
            super().statements(1, 1)


class RashProgram(Program):
    block = RashBlock

    def backward(self, block, loss, retains):
        super().backward(block, loss, retains and self.random.random() < 0.3)


programs = strategies.randoms(use_true_random=True).map(lambda random: write_program(random, RashProgram))


def first_faults(source):
    """Those that the first statement to fail raises; one backward can hold several."""
    tree = SourceTree.from_files({_PATH: source.encode()})
    limit = sys.getrecursionlimit()
    trace = Runner(tree, Context((TORCH,), device="cpu")).run(replace(script(_PATH), tolerance=0.6))
    sys.setrecursionlimit(limit)
    found = [one for one in faults_in(trace, Error) if not one.guesses and one.cost < costs.SHIPPED]
    raised = [
        (one.order, one.raised_at, one) if isinstance(one, Misuse) else (one.backward.order, one.backward.site, one)
        for one in found
        if isinstance(one, Misuse) or (one.backward and not one.is_freed)
    ]
    first = min(raised, key=lambda each: each[0], default=None)
    return [
        (site.line, one)
        for _, site, one in raised
        if (site.statement, site.loops) == (first[1].statement, first[1].loops)
    ]


def compare(source):
    """`detail` begins with the error that torch raised."""
    error = error_on_torch(source)
    real = error and parse_report(f"RuntimeError: {error}").error
    if error is not None and real is None:
        return Comparison(source, Outcome.DISCARDED, f"{type(error).__name__}: {error}")
    predicted = first_faults(source)
    ours = [(line, fault.kind.value) for line, fault in predicted]
    if error is None:
        return Comparison(source, Outcome.FALSE_ALARM if ours else Outcome.BOTH_PASS, f"none; analysis: {ours}")
    line = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == _PATH][-1]
    detail = f"{real.kind} on line {line}: {str(error)[:90]}; analysis: {ours}"
    is_right = any(
        (at, fault.error) == (line, real.kind) and real.wordings <= getattr(fault, "wordings", frozenset())
        for at, fault in predicted
    )
    return Comparison(
        source, Outcome.COMPATIBLE if is_right else Outcome.WRONG_MESSAGE if ours else Outcome.MISSED, detail
    )
