"""A small file system that can really be filled."""

import errno
import shutil
import subprocess


class CannotMount(Exception):
    pass


class SmallDisk:
    def __init__(self, folder, megabytes=32):
        self.folder = folder
        self._megabytes = megabytes

    def __enter__(self):
        self.folder.mkdir()
        if not shutil.which("mount"):
            raise CannotMount("there is no `mount` program")
        command = ["mount", "-t", "tmpfs", "-o", f"size={self._megabytes}m", "tmpfs", self.folder]
        mounting = subprocess.run(command, capture_output=True, text=True)
        if mounting.returncode:
            raise CannotMount(f"a tmpfs cannot be mounted, which takes root on Linux: {mounting.stderr.strip()}")
        return self

    def __exit__(self, *exception):
        subprocess.run(["umount", "--lazy", self.folder], check=True)  # a killed process may still hold a file

    def fill(self):
        with (self.folder / "ballast").open("ab", buffering=0) as ballast:
            try:
                while True:
                    ballast.write(bytes(1 << 20))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise

    def make_room(self):
        (self.folder / "ballast").unlink()
