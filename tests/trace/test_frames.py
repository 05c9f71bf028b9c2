"""Which frames the tracer keeps, and which package it names."""

import json
import sys
from types import ModuleType

import pytest

from bot.trace import agent
from tests.packages.support import World, install, write_files

SITE = "project/.venv/lib/site-packages"
KNOWS_TORCH = ("project/net.py", "elsewhere/model.py", f"{SITE}/kit/nn.py", f"{SITE}/loop/fit.py")


@pytest.mark.parametrize(
    ("main", "stack"),
    [
        # Outermost first. A minus marks what must go.
        ("project/.venv/bin/go", ["-project/.venv/bin/go", f"-{SITE}/go/a.py", f"-{SITE}/plug/b.py", "project/t.py"]),
        ("project/t.py", ["project/t.py", f"-{SITE}/c/c.py", "project/t.py", f"-{SITE}/loop/fit.py", "project/net.py"]),
        ("project/t.py", ["-project/.editor/debug.py", "project/t.py", "project/net.py"]),
        ("editor/run.py", ["-editor/run.py", "-editor/hooks.py", f"-{SITE}/go/a.py", "project/t.py"]),
        ("project/t.py", ["-<string>", "-<frozen runpy>", "project/net.py"]),
        (f"{SITE}/go/a.py", [f"-{SITE}/go/a.py", f"{SITE}/loop/fit.py", f"{SITE}/kit/test.py", f"{SITE}/kit/nn.py"]),
        ("project/t.py", ["project/t.py", f"-{SITE}/cli/core.py", f"{SITE}/kit/nn.py", f"{SITE}/plain/add.py"]),
        ("elsewhere/run.py", ["elsewhere/run.py", "elsewhere/model.py"]),
        (f"{SITE}/go/a.py", [f"-{SITE}/go/a.py", "<ipython-input-1>", f"-{SITE}/go/magic.py", "project/net.py"]),
        ("project/t.py", ["<string>"]),
    ],
)  # fmt: skip
def test_runners_are_known_by_their_place(main, stack, tmp_path, monkeypatch):
    def frame(name):
        name = name.lstrip("-")
        return name if name.startswith("<") else str(tmp_path / name), 1, "<module>" if name == main else "f"

    write_files(tmp_path, dict.fromkeys(KNOWS_TORCH, "import torch\n"))
    monkeypatch.setattr(agent, "torch", pytest.importorskip("torch"))
    monkeypatch.setattr(agent, "_START_FOLDER", str(tmp_path / "project"))
    monkeypatch.setattr(sys, "executable", str(tmp_path / "project/.venv/bin/python"))
    monkeypatch.setattr(sys.modules["__main__"], "__file__", str(tmp_path / main), raising=False)
    kept = agent._users_frames(tuple(map(frame, reversed(stack))))
    assert kept == tuple(frame(name) for name in stack if not name.startswith("-"))


def test_both_mechanisms_name_the_package_and_its_optimizer(tmp_path, mechanism):
    world = World(tmp_path)
    world.write("inside")
    fault = world.fault(mechanism)
    assert fault.saved.package == fault.writes[0].package == ("torch-blocks", "1.2.0", str(world.site))
    world.write("its_optimizer")
    assert world.fault(mechanism).writes[0].op == "optimizer step"


@pytest.mark.parametrize("way", ["egg", "target", "editable", "unrecorded"])
def test_a_package_is_named_however_it_was_installed(way, tmp_path, monkeypatch):
    folder = tmp_path / {"egg": "site-packages/b.egg", "unrecorded": "site-packages"}.get(way, "other place/src")
    metadata = "Name: torch-blocks\nVersion: 1.2.0\n"
    write_files(folder, {"blocks/__init__.py": "", "blocks/layers.py": ""})
    if way == "egg":
        write_files(folder, {"EGG-INFO/PKG-INFO": metadata, "EGG-INFO/top_level.txt": "blocks\n"})
    elif way == "target":
        install(folder)
    elif way == "editable":
        origin = json.dumps({"url": folder.parent.as_uri(), "dir_info": {"editable": True}})
        write_files(tmp_path / "site-packages/b-1.dist-info", {"METADATA": metadata, "direct_url.json": origin})
        monkeypatch.syspath_prepend(tmp_path / "site-packages")
    module = ModuleType("blocks.layers")
    module.__file__ = str(folder / "blocks/layers.py")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    site = agent.Site("add_", ((module.__file__, 3, "f"),), agent._package_of(module.__file__))
    block = agent.format_block(agent.Fault("", "2.0", (), None, (site,), ()), str(tmp_path / "project"))
    release = "blocks" if way == "unrecorded" else "torch-blocks 1.2.0"
    assert f"  site-packages/blocks/layers.py:3 in f\npackage {release}\n" in block
