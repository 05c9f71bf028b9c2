import shutil

import pytest
import yaml

from bot.bundled import bundled
from bot.rulebook import rules


@pytest.fixture
def library(tmp_path, monkeypatch):
    """A copy of the rules folder, in use in place of the bundled one. Change it before the first lookup."""
    root = shutil.copytree(bundled("rules"), tmp_path / "rules")
    monkeypatch.setattr(rules, "bundled", lambda name: root)
    return root


@pytest.fixture
def add_rule(library):
    def add(name, **keys):
        folder = shutil.copytree(library / "write-after-activation", library / name)
        data = yaml.safe_load((folder / "rule.yml").read_text()) | {"id": name, "when": {"savers": ["exp"]}} | keys
        (folder / "rule.yml").write_text(yaml.safe_dump({key: item for key, item in data.items() if item is not None}))
        return folder

    return add
