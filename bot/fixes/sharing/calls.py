"""What a call does with the memory of its arguments, and what its result shares."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Final

from bot.autograd import functions, modules
from bot.autograd.events import Tensor
from bot.autograd.libraries import callbacks
from bot.engine.classes import class_member
from bot.engine.values import Bound, Class, Const, Function, Instance, Maybe, Native, Seq, Unknown, Value
from bot.fixes.sharing import ops
from bot.fixes.sharing.knowledge import Scope, layers_in
from bot.fixes.sharing.shares import CONTAINER, FRESH, Given, Holder, Mark, Share, Summary, names_in, union
from bot.fixes.sharing.tracker import Tracker
from bot.fixes.syntax import called_name, dotted, receiver_of

HOOKED: Final = "is given to a forward hook"
REPEATED: Final = "may be in a container twice"
_TORCH: Final = ":torch"
_LOOK_ONLY: Final = frozenset(
    ["print", "len", "isinstance", "hasattr", "type", "float", "int", "bool", "str", "repr", "format", "range", "abs"]
).union(["round", "any", "all", "super"])
_PICK: Final = frozenset({"max", "min", "sum"})
_REPACK: Final = frozenset({"list", "tuple", "zip", "enumerate", "reversed", "sorted"})
CONSUMERS: Final = (_LOOK_ONLY | _PICK | _REPACK) - {"zip", "enumerate"}
# Of torch's own layers, these give back their input or a view of it, in eval mode at least.
_HAND_BACK: Final = frozenset({"Identity", "Flatten", "Unflatten", "Dropout"})
_WRAPPERS: Final = frozenset({"DataParallel", "DistributedDataParallel", "TransformerEncoder"})
_Keywords = dict[str, Share]


def call(walk: Tracker, node: ast.Call, hooked: Callable[[ast.Call], Holder | None]) -> Share:
    func, receiver = node.func, receiver_of(node)
    library = walk.knowledge.library_name(walk.scope.path, func)
    is_torch = library.startswith("torch.")
    is_metadata = isinstance(func, ast.Attribute) and func.attr in ops.METADATA
    head = func if receiver is None or is_metadata else receiver
    if isinstance(head, ast.Name):
        walk.receivers.add(head)
    own, *shares = walk.each([head, *node.args, *(keyword.value for keyword in node.keywords)])
    args = shares[: len(node.args)]
    keywords = {one.arg or "**": share for one, share in zip(node.keywords, shares[len(args) :], strict=True)}
    if is_torch and ops.is_modelled(name := ops.op_name(library)):
        return ops.apply(walk, node, name, args, keywords, is_method=False)
    if isinstance(func, ast.Name) and walk.is_builtin(func.id):
        if func.id in _LOOK_ONLY:
            return FRESH
        if func.id in _PICK | _REPACK:
            return union(shares) | (CONTAINER if func.id in _REPACK else FRESH)
    if isinstance(receiver, ast.Name) and called_name(node) in ("append", "insert", "extend") and Mark.CONTAINER in own:
        return _add_item(walk, node, own, union(args))
    callees = walk.knowledge.callees(walk.scope, node)
    if isinstance(func, ast.Attribute) and ops.is_modelled(func.attr) and Mark.CONTAINER not in own:
        if is_metadata or (all(map(_is_of_tensor, callees)) if callees else walk.is_tensor(func.value)):
            return ops.apply(walk, node, func.attr, [own, *args], keywords, is_method=True)
        if all(isinstance(one, Unknown) for one in callees):
            # If the receiver is the tensor that we follow, this is torch's method. Otherwise it may be anything.
            result = ops.apply(walk, node, func.attr, [own, *args], keywords, is_method=True)
            walk.tensors.discard(node)
            return result | _unseen(walk, node, shares)
    if "**" in keywords or any(isinstance(one, ast.Starred) for one in node.args):
        args, keywords = [], {"**": union(shares)}
    hook = hooked(node) if any(map(modules.is_module, callees)) else None
    if hook:  # it gets the very objects that the module is given, whatever that does to them
        args, keywords = _held(walk, args, keywords, hook)
    result = _Call(walk, node, own).apply_any(callees, args, keywords)
    return walk.escape(result, hook) if hook else result


def _held(walk: Tracker, args: list[Share], keywords: _Keywords, holder: Holder) -> tuple[list[Share], _Keywords]:
    return [walk.escape(one, holder) for one in args], {key: walk.escape(one, holder) for key, one in keywords.items()}


def read_property(walk: Tracker, node: ast.Attribute, getters: list[Value]) -> Share:
    return _Call(walk, node, FRESH).apply_any(getters, [], {})


def _add_item(walk: Tracker, node: ast.Call, container: Share, item: Share) -> Share:
    if any(isinstance(token, Holder | Given) for token in container):
        item = walk.escape(item, walk.holder("is put in a container", node))
    if names_in(item & container):
        item = walk.escape(item, walk.holder(REPEATED, node))
    for name in names_in(container):
        if Mark.CONTAINER in (own := walk.aliases.of(name)):
            walk.aliases.bind(name, own | item)
            walk.aliases.add(frozenset({name} if Mark.STALE in own else ()), Mark.STALE)
    return FRESH


def _is_of_tensor(method: Value) -> bool:
    if isinstance(method, Bound):
        return bool(method.args) and isinstance(method.args[0], Tensor)
    if isinstance(method, Unknown):
        return method.parent is not None and method.parent.is_foreign
    return isinstance(method, Native) and method.name == ""  # `x.new_zeros` and its like


def _unseen(walk: Tracker, node: ast.expr, given: list[Share]) -> Share:
    """The result may be any of the arguments, but then they have a holder already."""
    func = getattr(node, "func", node)
    name, share = dotted(func), union(given)
    what = f"passes through `{name}()`" if name and not walk.scope.path.startswith(":") else "passes through a call"
    holder = walk.holder(f"{what}, which was not followed,", node)
    walk.write(frozenset(token for token in share if not isinstance(token, Holder)), node)
    walk.escape(share, holder)
    walk.expose(dotted(getattr(func, "value", None)) or "", node)
    return frozenset({holder})


class _Call:
    def __init__(self, walk: Tracker, node: ast.expr, receiver: Share) -> None:
        self.walk, self.node, self.receiver = walk, node, receiver
        self._entered, self._depth = set[ast.AST | None](), 0

    def apply_any(self, callees: list[Value], args: list[Share], keywords: _Keywords) -> Share:
        if not callees:
            return _unseen(self.walk, self.node, [self.receiver, *args, *keywords.values()])
        result = union([self.apply(callee, args, keywords) for callee in callees])
        if len(self._entered) > 1:  # what one function is known to return says nothing of the others
            self.walk.items.pop(self.node, None)
            self.walk.fields.pop(self.node, None)
        return result

    def apply(self, callee: Value, args: list[Share], keywords: _Keywords) -> Share:
        owner: Value | None = None
        taken = 0
        while isinstance(callee, Bound):
            owner, taken, callee = next(iter(callee.args), owner), taken + len(callee.args), callee.function
        if isinstance(callee, Instance) and modules.is_module(callee):
            return self._module(callee, args, keywords)
        if isinstance(callee, Function) and callee.module.path != _TORCH:
            if taken:
                self.walk.expose(None, self.node)
            return self._function(callee, [*[FRESH] * taken, *args], keywords, owner)
        self._entered.add(None)
        callee = Unknown() if taken and isinstance(callee, Native) else callee
        if isinstance(callee, Native) and functions.is_op_function(callee) and isinstance(self.node, ast.Call):
            return ops.apply(self.walk, self.node, callee.name, args, keywords, is_method=False)
        if isinstance(callee, Function):
            if callee.name.endswith(".forward") and isinstance(owner, Instance):
                return self._layer(owner, args, keywords)
            if callee.name == "FunctionCtx.save_for_backward":
                return FRESH  # autograd's own saves count as copies
            forward = class_member(owner, "forward") if isinstance(owner, Class) else None
            if callee.name == "Function.apply" and isinstance(owner, Class) and isinstance(forward, Function):
                has_context = not isinstance(class_member(owner, "setup_context"), Function)
                return self._function(forward, [*[FRESH] * has_context, *args], keywords)
        return _unseen(self.walk, self.node, [self.receiver, *args, *keywords.values()])

    def _module(self, module: Instance, args: list[Share], keywords: _Keywords) -> Share:
        walk, holder = self.walk, self.walk.holder(HOOKED, self.node, is_sure=True)
        is_hooked = any(map(self._is_invasive, callbacks.hooks_of(module)))
        if is_hooked:
            args, keywords = _held(walk, args, keywords, holder)
        given = union([*args, *keywords.values()])
        forward = class_member(module.cls, "__call__") or class_member(module.cls, "forward")
        is_sequence = isinstance(forward, Native) and isinstance(module.contents, Seq)
        if "forward" in module.members or not (is_sequence or isinstance(forward, Function)) or self._depth > 20:
            return _unseen(walk, self.node, [given])
        self._depth += 1
        if isinstance(forward, Function) and forward.module.path != _TORCH:
            result = self._function(forward, [FRESH, *args], keywords, module)
        else:
            self._entered.add(None)
            result = self._sequence(module, given) if is_sequence else self._layer(module, args, keywords)
        self._depth -= 1
        if len(args) == 1 and self.node not in walk.items and walk.knowledge.may_be_replaced(module):
            self._entered.add(None)
            result |= args[0]
        return walk.escape(result, holder) if is_hooked else result

    def _is_invasive(self, hook: Value) -> bool:
        function = hook.function if isinstance(hook, Bound) else hook
        if not isinstance(function, Function) or (summary := self.walk.summary_of(_scope(function))) is None:
            return True
        return is_invasive(summary, function.node)

    def _sequence(self, module: Instance, value: Share) -> Share:
        assert isinstance(module.contents, Seq)
        items = module.contents.items
        named = [one for one in module.members.values() if modules.is_module(one) and one not in items]
        for item in (*named, *items):
            layers = layers_in(item)
            results = [self.apply(layer, [value], {}) for layer in layers]
            value = union(results) | (value if isinstance(item, Maybe) or not layers else FRESH)
        return value

    def _layer(self, layer: Instance, args: list[Share], keywords: _Keywords) -> Share:
        """One of torch's own."""
        walk, first = self.walk, args[0] if args else union(list(keywords.values()))
        if not layer.cls.lineage.isdisjoint(_WRAPPERS):
            inner = layers_in(layer.members.get("module") or layer.members.get("layer") or Unknown())
            return union([self.apply(one, args, keywords) for one in inner])
        walk.tensors.add(self.node)
        if is_switched_off(layer):
            return first
        if layer.site.node in walk.question.made_at:
            walk.ask(first, self.node)
        flag = layer.members.get("inplace")
        if flag is not None and not (isinstance(flag, Const) and not flag.value and not flag.doubt):
            walk.write(first, self.node)
            return first
        return FRESH if layer.cls.lineage.isdisjoint(_HAND_BACK) else first

    def _function(
        self, function: Function, args: list[Share], keywords: _Keywords, owner: Value | None = None
    ) -> Share:
        walk, node = self.walk, self.node
        self._entered.add(function.node)
        summary = walk.summary_of(_scope(function))
        if summary is None:
            return _unseen(walk, node, [self.receiver, *args, *keywords.values()])
        bound = _bind(function.node.args, args, keywords)
        definition, asked = walk.question.parameter or (None, "")
        if definition is function.node and owner not in walk.question.spared:
            walk.ask(bound.get(asked, FRESH), node, (share for name, share in bound.items() if name != asked))
        for name in summary.writes:
            walk.write(bound.get(name, FRESH), node)
        for name, holder in summary.keeps.items():
            bound[name] = walk.escape(bound.get(name, FRESH), holder)

        def here(share: Share) -> Share:
            given = [bound.get(one.parameter, FRESH) for one in share if isinstance(one, Given)]
            return union(given) | {one for one in share if not isinstance(one, Given)}

        if summary.items is not None:
            walk.items[node] = [here(item) for item in summary.items]
        walk.fields[node] = {name: here(share) for name, share in summary.fields.items()}
        return here(summary.returns)


def _scope(function: Function) -> Scope:
    return Scope(function.module.path, function.node)


def is_switched_off(layer: Instance) -> bool:
    """Dropout with a rate that is 0 whatever the options."""
    rate = layer.members.get("p")
    return "Dropout" in layer.cls.lineage and isinstance(rate, Const) and rate.value == 0 and not rate.doubt


def is_invasive(hook: Summary, definition: ast.AST | None) -> bool:
    """Whether it keeps, changes or returns a tensor. Its first argument is only the module."""
    signature = getattr(definition, "args", None)
    names = [one.arg for one in signature.args] if signature else []
    harmless = names[: 1 + (names[:1] == ["self"])]
    returned = {token.parameter for token in hook.returns if isinstance(token, Given)}
    return bool({*hook.keeps, *hook.writes, *returned}.difference(harmless))


def _bind(signature: ast.arguments, args: list[Share], keywords: _Keywords) -> dict[str, Share]:
    positional = [one.arg for one in (*signature.posonlyargs, *signature.args)]
    named = {*positional, *(one.arg for one in signature.kwonlyargs)}
    bound = dict(zip(positional, args, strict=False)) | {name: one for name, one in keywords.items() if name in named}
    rest = union([*args[len(positional) :], *(one for name, one in keywords.items() if name not in named)])
    bound |= {one.arg: rest for one in (signature.vararg, signature.kwarg) if one}
    if "**" in keywords:
        bound |= {name: keywords["**"] - {Mark.CONTAINER} for name in named - set(positional[: len(args)])}
    return bound
