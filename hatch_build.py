"""pip compiles what it installs, but not an editable checkout, which would start twice as slowly without bytecode."""

import compileall
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CompileCheckout(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, object]) -> None:
        if version == "editable":
            compileall.compile_dir(Path(self.root, "bot"), quiet=2)
