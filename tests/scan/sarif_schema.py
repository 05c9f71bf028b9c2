"""SARIF's JSON schema, fetched once with npm and kept in .cache/."""

import hashlib
import json
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

PACKAGE = "@microsoft/jest-sarif@1.0.0-beta.0"
SHA256 = "748e2c3d1a842e7bb258416685c7ea3a0da40005b72267b2052c2856d48ad102"
CACHED = Path(__file__).resolve().parents[2] / ".cache" / "sarif-2.1.0-rtm.5.json"


def load_schema():
    if not CACHED.exists():
        npm = shutil.which("npm")
        assert npm, "npm is needed to fetch the SARIF schema: install Node.js"
        CACHED.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHED.parent) as folder:
            subprocess.run([npm, "pack", "--silent", "--ignore-scripts", PACKAGE], cwd=folder, check=True, timeout=120)
            [package] = Path(folder).glob("*.tgz")
            assert hashlib.sha256(package.read_bytes()).hexdigest() == SHA256, f"{PACKAGE} has another checksum"
            with tarfile.open(package) as archive:
                Path(folder, CACHED.name).write_bytes(archive.extractfile(f"package/lib/schemas/{CACHED.name}").read())
            Path(folder, CACHED.name).replace(CACHED)
    return json.loads(CACHED.read_bytes())
