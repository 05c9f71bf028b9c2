"""Switches of the gradient mode."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Final

from bot.autograd.recorder import Recorder, native
from bot.engine import operators
from bot.engine.natives import argument
from bot.engine.sites import Site
from bot.engine.values import TRUE, Args, Const, Function, Keywords, Native, Unknown, Value


def _decorate(enabled: bool, vm: Recorder, args: Args, keywords: Keywords) -> Value:
    return replace(args[0], recording=enabled) if args and isinstance(args[0], Function) else _MODES[enabled]


_MODES: Final = {enabled: Native(partial(_decorate, enabled)) for enabled in (True, False)}
native("torch.no_grad torch.autograd.no_grad")(_MODES[False].run)
native("torch.enable_grad torch.autograd.enable_grad")(_MODES[True].run)


@native("torch.inference_mode torch.autograd.inference_mode")
def _inference_mode(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    site, mode = vm.site(), argument(args, keywords, 0, "mode", TRUE)

    def decorate(vm: Recorder, args: Args, keywords: Keywords) -> Value:
        return replace(args[0], recording=False, region=site) if args and isinstance(args[0], Function) else manager

    manager = Native(decorate)
    vm.inference_modes[manager] = site
    if isinstance(mode, Function):
        return decorate(vm, [mode], {})
    return _MODES[True] if isinstance(mode, Const) and mode.value is False else manager


def region_of(vm: Recorder, manager: Value) -> Site | None:
    """The `inference_mode` that holds inside `with manager`."""
    return None if mode_of(vm, manager) else vm.inference_modes.get(vm.likeliest(manager), vm.region)


def mode_of(vm: Recorder, manager: Value) -> bool:
    """Whether gradients are on inside `with manager`. In doubt they are, since that is where faults arise."""
    options = [option for _, option in vm.options(manager)]
    others = [option for option in options if option is not _MODES[False] and option not in vm.inference_modes]
    return any(option is _MODES[True] or vm.recording for option in others)


@native("torch.set_grad_enabled torch.autograd.set_grad_enabled")
def _set_grad_enabled(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    enabled = bool(vm.guards.both(operators.truth(vm, argument(args, keywords, 0, "mode", TRUE)), vm.path))
    if enabled or vm.frame.defining is None:
        vm.recording = enabled
    return _MODES[enabled]


@native("torch.is_grad_enabled")
def _is_grad_enabled(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    return Const(vm.recording)


@native("torch.jit.is_scripting torch.jit.is_tracing torch.onnx.is_in_onnx_export torch.compiler.is_compiling")
def _is_exporting(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    return Const(False)


@native("torch.autocast torch.amp.autocast torch.cuda.amp.autocast torch.cpu.amp.autocast")
def _autocast(vm: Recorder, args: Args, keywords: Keywords) -> Value:
    vm.trace.uses_autocast = True
    return Unknown(plain=True)
