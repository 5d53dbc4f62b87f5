"""Takes images apart by docs/image.md, with tools that are not cordon's."""

import json
import struct

from harness import host

BLOCK = 4096


class Image:
    def __init__(self, path):
        self.path = path
        self.bytes = path.read_bytes()
        self.offsets, self.sizes, self.digests = {}, {}, {}
        offset = BLOCK
        for index, name in enumerate(["table", "sources", "kernel", "root"]):
            size, digest = struct.unpack_from("<Q32s", self.bytes, 16 + 40 * index)
            self.offsets[name], self.sizes[name], self.digests[name] = offset, size, digest
            offset += -(-size // BLOCK) * BLOCK
        self.offsets["tree"], self.sizes["tree"] = offset, len(self.bytes) - offset

    def section(self, name):
        return self.bytes[self.offsets[name]:self.offsets[name] + self.sizes[name]]

    def save(self, name):
        path = self.path.with_suffix(f".{name}")
        path.write_bytes(self.section(name))
        return path

    def extract(self):
        """Returns a folder with the root's files."""
        folder = self.path.with_suffix(".files")
        host("fsck.erofs", f"--extract={folder}", "--preserve-perms", self.save("root")).expect()
        return folder

    @property
    def sources(self):
        return {(source["kind"], source["path"]): source["digest"]
                for source in json.loads(self.section("sources"))["sources"]}


def build(cordon, spec, *options):
    return Image(cordon.build(spec, *options)[0])


def refusal(cordon, spec, *options):
    """What a build that must fail says. It may leave no file."""
    image = cordon.new_path("refused", ".img")
    outcome = cordon("build", *options, spec, "-o", image).expect(125)
    assert not outcome.stdout and not image.exists()
    return outcome.err


def flip(path, offset):
    with open(path, "r+b") as file:
        file.seek(offset)
        byte = file.read(1)[0]
        file.seek(offset)
        file.write(bytes([byte ^ 1]))


def contents(folder):
    """A tree as {path: bytes, a link's target, or None for a folder}."""
    return {str(path.relative_to(folder)):
            str(path.readlink()) if path.is_symlink() else None if path.is_dir()
            else path.read_bytes() for path in folder.rglob("*")}
