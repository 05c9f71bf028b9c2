"""Rewrites the generated files of bot/autograd/ops from real torch.

`python -m bot.replay.generate` probes the installed torch for table.json. Given the interpreters of environments
with older releases, it also probes each of them for history.json.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from bot.autograd.ops.data import FOLDER, load, release
from bot.replay.probe import measure, node_names, saved_by_hooks
from bot.replay.samples import SAMPLES

Rows = Mapping[str, Mapping[str, Any]]


def build_table() -> Rows:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return {name: measure(SAMPLES[name], saved_by_hooks) for name in sorted(SAMPLES)}


def differences(table: Rows, probes: Mapping[str, Rows]) -> dict[str, list[dict[str, Any]]]:
    """For each op, the fields that differ from the table, with the releases that share each difference."""
    history: dict[str, list[dict[str, Any]]] = {}
    for name, current in table.items():
        for version, rows in probes.items():
            changed = {field: value for field, value in rows.get(name, {}).items() if value != current[field]}
            if not changed:
                continue
            known = history.setdefault(name, [])
            same = next((entry for entry in known if entry["set"] == changed), None)
            if same:
                same["in"].append(version)
            else:
                known.append({"in": [version], "set": changed})
    return history


def _probe(python: Path) -> dict[str, Any]:
    command = [str(python.absolute()), "-B", "-m", "bot.replay.probe"]
    output = subprocess.run(command, cwd=FOLDER.parents[2], check=True, stdout=subprocess.PIPE).stdout
    probe: dict[str, Any] = json.loads(output)
    print(f"torch {probe['torch']}: measured {len(probe['ops'])} ops, could not run {len(probe['failed'])}")
    return probe


def _one_a_line(entries: Mapping[str, Any]) -> str:
    return "{\n" + ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items()) + "\n}"


def _number(version: str) -> str:
    return ".".join(version.partition("+")[0].split(".")[:3])


def _write_history(table: Rows, probes: Sequence[Mapping[str, Any]]) -> None:
    older = {_number(probe["torch"]): probe for probe in probes}
    zeros = {
        version: [name for name in probe["nodes"] if name.endswith("Backward0")]
        for version, probe in older.items()
        if release(version) < (1, 10)
    }
    parts = {
        "releases": json.dumps([*older, _number(torch.__version__)]),
        "numbered_zero": _one_a_line(zeros),
        "ops": _one_a_line(differences(table, {version: probe["ops"] for version, probe in older.items()})),
    }
    text = ",\n".join(f'"{key}": {part}' for key, part in parts.items())
    (FOLDER / "history.json").write_text(f"{{{text}}}\n")


def _write_nodes() -> None:
    names = [name.rpartition("Backward") for name in node_names()]
    numbered = [stem + number for stem, _, number in names if number.isdigit() and number != "0"]
    (FOLDER / "nodes.json").write_text(_one_a_line({"short_numbered": numbered}) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pythons", nargs="*", type=Path, metavar="PYTHON", help="an interpreter with an older torch")
    pythons = parser.parse_args().pythons
    if missing := [python for python in pythons if not python.is_file()]:
        parser.error(f"no interpreter at {missing[0]}")
    recorded = load("history")["releases"]
    if not pythons and release(recorded[-1]) != release(torch.__version__):
        parser.error(f"history.json holds differences from torch {recorded[-1]}: name the older interpreters too")
    probes = sorted(map(_probe, pythons), key=lambda probe: release(probe["torch"]))
    if probes and not (
        release(probes[0]["torch"]) < (1, 10) and release(probes[-1]["torch"]) < release(torch.__version__)
    ):
        parser.error("the interpreters must all have an older torch than this one, and one of them 1.9 or older")
    table = build_table()
    (FOLDER / "table.json").write_text(_one_a_line(table) + "\n")
    _write_nodes()
    if probes:
        _write_history(table, probes)
    print(f"torch {torch.__version__}: wrote {len(table)} ops")


if __name__ == "__main__":
    main()
