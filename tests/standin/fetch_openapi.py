"""Fetches GitHub's OpenAPI description with npm, and keeps in .cache/ the part that the tests load.

Run: python tests/standin/fetch_openapi.py
"""

import base64
import hashlib
import json
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

VERSION = "24.0.0"
SHA512 = "KIpEIm6oND1tyTT3m/xyJZVJuduifs9BKLevaIjm+MBheg4ossTzLrx2leNgJoXccoIx5SjGGH/Esu/yecjirg=="
TRIMMED = Path(__file__).resolve().parents[2] / ".cache" / f"github-openapi-{VERSION}.json"
KEPT_PATHS = re.compile(
    r"/(app(-manifests)?(/.*)?|user|rate_limit|installation/.*"
    r"|repos/\{owner\}/\{repo\}(/(collaborators|compare|contents|git|installation|issues|pulls|tags|tarball)(/.*)?)?)"
)


def download():
    npm = shutil.which("npm") or sys.exit("npm is needed to fetch GitHub's OpenAPI description: install Node.js")
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            [npm, "pack", "--loglevel=error", "--ignore-scripts", f"@octokit/openapi@{VERSION}"],
            cwd=folder,
            check=True,
            stdout=subprocess.DEVNULL,
        )
        [package] = Path(folder).glob("*.tgz")
        if base64.b64encode(hashlib.sha512(package.read_bytes()).digest()).decode() != SHA512:
            sys.exit(f"@octokit/openapi {VERSION} does not have the pinned checksum")
        with tarfile.open(package, "r|gz") as archive:
            member = next(m for m in archive if m.name == "package/generated/api.github.com.json")
            return json.load(archive.extractfile(member))


def trim(description):
    """Keeps the paths above and what they refer to, without prose, and with `nullable` spelled as JSON Schema."""
    components = {}

    def convert(node, keys_are_names=False):
        if isinstance(node, list):
            return [convert(item) for item in node]
        if not isinstance(node, dict):
            return node
        if keys_are_names:
            return {name: convert(value) for name, value in node.items()}
        if "$ref" in node:
            _, _, section, name = node["$ref"].split("/")
            if name not in components.setdefault(section, {}):
                components[section][name] = None  # stops a cycle
                components[section][name] = convert(description["components"][section][name])
        kept = {
            key: convert(value, keys_are_names=key == "properties")
            for key, value in node.items()
            if key not in ("description", "example", "examples", "externalDocs", "nullable") and key[:2] != "x-"
        }
        return {"anyOf": [{"type": "null"}, kept]} if node.get("nullable") else kept

    paths = {path: convert(item) for path, item in description["paths"].items() if KEPT_PATHS.fullmatch(path)}
    return {"paths": paths, "components": components}


def main():
    if not TRIMMED.exists():
        TRIMMED.parent.mkdir(exist_ok=True)
        partial = TRIMMED.with_suffix(".partial")
        partial.write_text(json.dumps(trim(download()), separators=(",", ":")))
        partial.replace(TRIMMED)


if __name__ == "__main__":
    main()
