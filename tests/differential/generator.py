"""Writes small random PyTorch programs.

The writer tracks shapes, and roughly which tensors need gradients, only so that few programs die of some other
error. It has no idea what an op saves.
"""

from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import count

from hypothesis import strategies

from tests.differential import vocabulary as words
from tests.differential.vocabulary import IMAGES, MATRIX, SEQUENCES

HEADER = ["import torch", "import torch.nn.functional as F", "from torch import nn"]


@dataclass(frozen=True)
class Variable:
    name: str  # or an item of a container
    shape: tuple[int, ...]
    needs_grad: bool = True
    is_leaf: bool = False  # or shares a leaf's memory, so that it may only be written under no_grad


@dataclass(frozen=True)
class Layer:
    name: str
    has_parameters: bool
    may_write: bool


class Block:
    """The statements of one function, or of the script."""

    def __init__(self, program, variables, layers=(), depth=0):
        self.program, self.random, self.shape = program, program.random, program.shape
        self.variables, self.layers, self.depth = list(variables), list(layers), depth
        self.masks, self.indexes, self.lines, self.used, self.since_loss = [], [], [], [], []
        self.tracks, self.nesting = True, 0

    def emit(self, line):
        self.lines.append("    " * self.depth + line)

    @contextmanager
    def inside(self, header):
        self.emit(header)
        self.depth, self.nesting, length = self.depth + 1, self.nesting + 1, len(self.lines)
        yield
        if len(self.lines) == length:
            self.emit("pass")
        self.depth, self.nesting = self.depth - 1, self.nesting - 1

    def pick(self, shape=None, writable=False):
        """A variable, more often a recent one, or None."""
        fitting = [one for one in self.variables if shape in (None, one.shape)]
        fitting = [one for one in fitting if not (writable and one.is_leaf and self.tracks)]
        return self.random.choice(self.random.choice([fitting, fitting[-3:], fitting[-1:]])) if fitting else None

    def bind(self, expression, shape, needs_grad, is_leaf=False):
        same = [one for one in self.variables if one.shape == shape and not one.is_leaf]
        if same and not is_leaf and self.random.random() < (0.4 if self.nesting else 0.15):
            old = self.random.choice(same)
            self.variables.remove(old)
            name = old.name
        else:
            name = self.program.name("t")
        self.emit(f"{name} = {expression}")
        self.since_loss.append(name)
        self.variables.append(Variable(name, shape, needs_grad and self.tracks, is_leaf))

    def apply(self, template, x, shape, **more):
        y = self.pick(x.shape)
        self.used.append(x)
        needs_grad = x.needs_grad or (y.needs_grad and "{y}" in template and "detach" not in template)
        self.bind(template.format(x=x.name, y=y.name, **more), shape, needs_grad)

    def compute(self):
        x = self.pick()
        self.apply(self.random.choice(words.ELEMENTWISE), x, x.shape)

    def reshape(self):
        x = self.pick()
        template, shape = self.random.choice(words.reshapings_of(x.shape))
        self.apply(template, x, shape)

    def view(self):
        x = self.pick()
        template, shape = self.random.choice([*words.views_of(x.shape), *((text, x.shape) for text in words.ALIASES)])
        self.bind(template.format(x=x.name), shape, x.needs_grad, x.is_leaf)

    def detach(self):
        x = self.pick()
        self.bind(x.name + self.random.choice([".detach()", ".detach()", ".data", ".detach().clone()"]), x.shape, False)

    def write(self):
        used = [one for one in self.used[-3:] if one in self.variables and not (one.is_leaf and self.tracks)]
        if x := self.random.choice(used) if used and self.random.random() < 0.75 else self.pick(writable=True):
            self.emit(self.random.choice(words.WRITES).format(x=x.name, y=self.pick(x.shape).name))

    def write_shape(self):
        x = self.pick(writable=True)
        if x and len(x.shape) < 3 and not self.nesting and not self.depth:
            call, shape = self.random.choice([("unsqueeze_(0)", (1, *x.shape)), ("t_()", x.shape[::-1])])
            self.emit(f"{x.name}.{call}")
            self.variables[self.variables.index(x)] = replace(x, shape=shape)

    def write_out(self):
        x = self.pick()
        if not x.needs_grad:
            self.emit(f"torch.add({self.pick(x.shape).name}.detach(), 1, out={x.name})")

    def use_mask(self):
        if x := self.pick(self.shape):
            if not self.masks:
                self.masks.append(self.program.name("mask"))
                self.emit(f"{self.masks[0]} = {x.name} > 0")
            self.apply(self.random.choice(words.MASKED), x, x.shape, mask=self.masks[0])
            if self.random.random() < 0.4:
                self.emit(self.random.choice(words.MASK_WRITES).format(mask=self.masks[0], x=x.name))

    def use_index(self):
        if x := self.pick(MATRIX):
            if not self.indexes:
                self.indexes.append(self.program.name("index"))
                made = ["torch.arange(3)", "torch.tensor([0, 2, 1])", "torch.randint(0, 3, (3,))"]
                self.emit(f"{self.indexes[0]} = {self.random.choice(made)}")
            template, shape = self.random.choice(words.INDEXED)
            self.apply(template, x, shape, index=self.indexes[0])
            if self.random.random() < 0.4:
                self.emit(self.random.choice(words.INDEX_WRITES).format(index=self.indexes[0]))

    def call_layer(self, layer=None):
        layer = layer or (self.layers and self.random.choice(self.layers))
        if layer and (x := self.pick(self.shape, writable=layer.may_write)):
            self.used.append(x)
            self.bind(f"{layer.name}({x.name})", self.shape, x.needs_grad or layer.has_parameters)

    def call_helper(self):
        if not self.program.is_defining and (x := self.pick(self.shape, writable=True)):
            y = self.pick(self.shape, writable=True)
            arguments = self.random.choice(["{}, {}", "{}, b={}", "*({}, {})"]).format(x.name, y.name)
            self.bind(f"{self.program.helper()}({arguments})", self.shape, x.needs_grad and y.needs_grad)

    def contain(self):
        x, name = self.pick(), self.program.name("box")
        y = self.pick(x.shape)
        made, first, second = self.random.choice(
            [
                ("[{}, {}]", "[0]", "[-1]"),
                ("{{'a': {}, 'b': {}}}", "['a']", "['b']"),
                ("dict(a={}, b={})", "['a']", "['b']"),
                ("[item for item in ({}, {})]", "[0]", "[1]"),
                ("Pair({}, {})", ".a", ".b"),
            ]
        )
        self.emit(f"{name} = {made.format(x.name, y.name)}")
        self.variables += [replace(x, name=name + first), replace(y, name=name + second)]
        if made.startswith("[") and not x.is_leaf and not y.is_leaf and self.random.random() < 0.4:
            with self.inside(f"for item in {name}:"):
                self.emit(self.random.choice(words.WRITES).format(x="item", y=y.name))

    def loop(self):
        if self.nesting < 2:
            counter, kept = self.program.name("i"), self.random.random() < 0.4 and self.program.name("kept")
            if kept:
                self.emit(f"{kept} = []")
            with self.inside(f"for {counter} in range({self.random.randint(1, 3)}):"):
                self.statements(1, 3)
                if self.random.random() < 0.2:
                    with self.inside(f"if {counter} == {self.random.randint(0, 2)}:"):
                        self.write()
                last = self.pick()
                if kept:
                    self.emit(f"{kept}.append({last.name})")
            if kept:
                self.bind(f"torch.stack({kept}).mean(0)", last.shape, last.needs_grad)

    def without_grad(self):
        if self.tracks:
            with self.inside("with torch.no_grad():"):
                self.tracks = False
                self.random.choice([self.write, self.write, self.compute, self.call_layer])()
                self.tracks = True

    def statements(self, least, most):
        weights = {self.compute: 22, self.write: 20, self.view: 9, self.call_layer: 10, self.reshape: 4}
        weights |= {self.detach: 3, self.call_helper: 3, self.contain: 3, self.loop: 4, self.without_grad: 3}
        weights |= {self.use_mask: 2, self.use_index: 2, self.write_shape: 1, self.write_out: 1}
        for step in self.random.choices(list(weights), list(weights.values()), k=self.random.randint(least, most)):
            step()

    def loss(self):
        terms = {one.name: None for one in [self.pick() for _ in range(2)] + self.variables[-1:]}
        terms |= {name: None for name in self.since_loss if self.random.random() < 0.7}
        self.since_loss = []
        if not any(one.needs_grad for one in self.variables if one.name in terms):
            terms |= {one.name: None for one in [one for one in self.variables if one.needs_grad][-1:]}
        name = self.program.name("loss")
        self.emit(f"{name} = " + " + ".join(self.random.choice(words.SCALARS).format(x=term) for term in terms))
        return name


class Program:
    block = Block  # of the script

    def __init__(self, random):
        self.random, self.numbers = random, count()
        self.definitions, self.is_defining = [], False
        self.shape = random.choice([MATRIX, MATRIX, SEQUENCES, IMAGES])  # of the inputs, which the layers keep

    def name(self, stem):
        return f"{stem}{next(self.numbers)}"

    def function(self, header, variables, layers=(), depth=0):
        block = Block(self, variables, layers, depth)
        self.is_defining = True
        with block.inside(header):
            for layer in layers:
                block.call_layer(layer)
            block.statements(0 if layers else 1, 3)
            block.emit(f"return {[one for one in block.variables if one.shape == self.shape][-1].name}")
        self.is_defining = False
        return block.lines

    def helper(self):
        name = self.name("helper")
        self.definitions += ["@torch.no_grad()"] if self.random.random() < 0.1 else []
        self.definitions += self.function(f"def {name}(a, b):", [Variable(one, self.shape) for one in "ab"])
        return name

    def layer(self, name):
        """A constructor call, and what it makes."""
        shape = self.random.choice(["one", "one", "sequence", "class"])
        parts = self.random.choices(words.LAYERS[self.shape], k=1 if shape == "one" else self.random.randint(2, 3))
        layer = Layer(name, any(part[1] for part in parts), parts[0][2] or shape == "class")
        if shape != "class":
            texts = ", ".join(part[0] for part in parts)
            return texts if shape == "one" else f"nn.Sequential({texts})", layer
        title = self.name("Net")
        members = [Layer(f"self.{self.name('part')}", *part[1:]) for part in parts]
        setup = [f"{member.name} = {part[0]}" for member, part in zip(members, parts, strict=True)]
        variables = [Variable("x", self.shape)]
        if self.random.random() < 0.3:
            setup.append(f"self.register_buffer('memory', torch.ones{self.shape})")
            variables.insert(0, Variable("self.memory", self.shape, needs_grad=False))
        self.definitions += [f"class {title}(nn.Module):", "    def __init__(self):"]
        self.definitions += [f"        {line}" for line in ("super().__init__()", *setup)]
        self.definitions += self.function("def forward(self, x):", variables, members, depth=1)
        return f"{title}()", layer

    def script(self):
        random, block = self.random, self.block(self, [])
        for needs_grad in (False, True, random.random() < 0.5):
            name = self.name("x")
            block.emit(f"{name} = torch.randn({str(self.shape)[1:-1]}{', requires_grad=True' * needs_grad})")
            block.variables.append(Variable(name, self.shape, needs_grad, needs_grad))
        optimizers = []
        trains = random.random() < 0.4
        for _ in range(random.randint(1, 3) if trains else random.randint(0, 2)):
            text, layer = self.layer(self.name("net"))
            block.emit(f"{layer.name} = {text}")
            block.layers.append(layer)
            if random.random() < 0.15:
                block.emit(layer.name + random.choice([".eval()", ".requires_grad_(False)"]))
            if trains and layer.has_parameters:
                optimizers.append(self.name("optimizer"))
                made = random.choice(words.OPTIMIZERS).format(f"{layer.name}.parameters()")
                block.emit(f"{optimizers[-1]} = torch.optim.{made}")
        if not trains:
            block.statements(7, 16)
            self.backward(block, block.loss(), retains=False)
        elif random.random() < 0.5:
            self.train(block, optimizers)
        else:
            with block.inside(f"for step in range({random.randint(2, 3)}):"):
                self.train(block, optimizers)
        return block.lines

    def backward(self, block, loss, retains):
        flag = "retain_graph=True" if retains else ""
        leaves = [one.name for one in block.variables if one.is_leaf and one.needs_grad and one.name.startswith("x")]
        forms = [f"{loss}.backward({flag})"] * 8 + [f"torch.autograd.backward([{loss}], {flag})"]
        forms += [f"{loss}.backward(inputs=[{leaf}], {flag})" for leaf in leaves[:1]]
        forms += [f"torch.autograd.grad({loss}, {leaf}, allow_unused=True, {flag})" for leaf in leaves[:1]]
        block.emit(self.random.choice(forms))

    def train(self, block, optimizers):
        """One or two losses, with their backwards and the steps in any order."""
        random, losses = self.random, []
        for _ in range(random.randint(1, 2)):
            for layer in random.sample(block.layers, random.randint(1, len(block.layers))):
                block.call_layer(layer)
            block.statements(0, 2)
            losses.append(block.loss())
        actions = [("backward", loss) for loss in losses]
        for optimizer in optimizers:
            actions.insert(random.randint(1, len(actions)), ("step", optimizer))
            actions.insert(random.choice([0, 0, random.randint(0, len(actions))]), ("zero_grad", optimizer))
        for action, name in actions:
            if action == "backward":
                self.backward(block, name, retains=random.random() < (0.9 if name != losses[-1] else 0.7))
            else:
                block.emit(f"{name}.{action}()")


def write_program(random, kind=Program):
    program = kind(random)
    script = program.script()
    lines = [*program.definitions, *script]
    pair = ["class Pair:", "    def __init__(self, a, b):", "        self.a, self.b = a, b"]
    return "\n".join([*HEADER, *(pair if any("Pair(" in line for line in lines) else ()), *lines, ""])


# Hypothesis supplies the seed alone: when it makes every choice, most programs are small variations of one another.
programs = strategies.randoms(use_true_random=True).map(write_program)
