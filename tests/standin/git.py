"""A git object store whose hashes are git's own."""

import hashlib
import io
import os
import tarfile
from dataclasses import dataclass

FILE, EXECUTABLE, SYMLINK, FOLDER = "100644", "100755", "120000", "040000"
COMMIT_TIME = 1_700_000_000


@dataclass(frozen=True)
class Commit:
    tree: str
    parents: tuple
    message: str
    author: str


class Objects:
    def __init__(self):
        self.blobs = {}
        self.trees = {}  # sha: {name: (mode, sha)}
        self.commits = {}

    def add_blob(self, content):
        sha = _hash("blob", content)
        self.blobs[sha] = content
        return sha

    def add_tree(self, files):
        """From {path: (mode, blob sha)}."""
        entries, folders = {}, {}
        for path, entry in files.items():
            name, _, rest = path.partition("/")
            if rest:
                folders.setdefault(name, {})[rest] = entry
            else:
                entries[name] = entry
        entries.update({name: (FOLDER, self.add_tree(inside)) for name, inside in folders.items()})
        names = sorted(entries, key=lambda name: os.fsencode(name + "/" * (name in folders)))
        lines = (os.fsencode(f"{entries[n][0].lstrip('0')} {n}\0") + bytes.fromhex(entries[n][1]) for n in names)
        sha = _hash("tree", b"".join(lines))
        self.trees[sha] = entries
        return sha

    def add_commit(self, tree, parents, message, author):
        person = f"{author} <{author}@example.com> {COMMIT_TIME} +0000"
        header = [f"tree {tree}", *(f"parent {sha}" for sha in parents), f"author {person}", f"committer {person}"]
        sha = _hash("commit", "\n".join([*header, "", message]).encode())
        self.commits[sha] = Commit(tree, tuple(parents), message, author)
        return sha

    def flatten(self, tree, prefix=""):
        files = {}
        for name, (mode, sha) in self.trees[tree].items():
            files.update(self.flatten(sha, f"{prefix}{name}/") if mode == FOLDER else {prefix + name: (mode, sha)})
        return files

    def tarball(self, commit, root, export):
        """Laid out like `git archive`'s. `export(path, content)` plays .gitattributes: None drops a file."""
        output = io.BytesIO()
        with tarfile.open(fileobj=output, mode="w:gz", compresslevel=1, pax_headers={"comment": commit}) as archive:
            folder = tarfile.TarInfo(root)
            folder.type = tarfile.DIRTYPE
            archive.addfile(folder)
            for path, (mode, sha) in sorted(self.flatten(self.commits[commit].tree).items()):
                member, content = tarfile.TarInfo(f"{root}/{path}"), export(path, self.blobs[sha])
                if mode == SYMLINK:
                    member.type, member.linkname = tarfile.SYMTYPE, os.fsdecode(content)
                    archive.addfile(member)
                elif content is not None:
                    member.size, member.mode = len(content), 0o775 if mode == EXECUTABLE else 0o664
                    archive.addfile(member, io.BytesIO(content))
        return output.getvalue()


def read_folder(folder):
    """{path: (mode, content)} of everything in a folder but .git."""
    files = {}
    for path in folder.rglob("*"):
        name = path.relative_to(folder)
        if ".git" in name.parts:
            continue
        if path.is_symlink():
            files[name.as_posix()] = (SYMLINK, os.fsencode(os.readlink(path)))
        elif path.is_file():
            files[name.as_posix()] = (EXECUTABLE if path.stat().st_mode & 0o100 else FILE, path.read_bytes())
    return files


def _hash(kind, content):
    return hashlib.sha1(f"{kind} {len(content)}\0".encode() + content).hexdigest()
