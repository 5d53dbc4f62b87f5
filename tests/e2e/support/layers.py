"""Makes tar archives and container images, well formed or not, with no tool of cordon's."""

import gzip
import hashlib
import io
import json
import tarfile
from pathlib import Path

from harness import BUSYBOX


def entry(name, data=b"", kind=tarfile.REGTYPE, mode=0o644, to="", owner=0):
    info = tarfile.TarInfo(name)
    info.type, info.mode, info.linkname, info.size, info.mtime = kind, mode, to, len(data), 10**9
    info.uid = info.gid = owner
    return info, io.BytesIO(data)


def folder(name, mode=0o755, owner=0):
    return entry(name, kind=tarfile.DIRTYPE, mode=mode, owner=owner)


def symlink(name, to):
    return entry(name, kind=tarfile.SYMTYPE, to=to)


def hard_link(name, to):
    return entry(name, kind=tarfile.LNKTYPE, to=to)


def shell():
    return entry("./bin/busybox", Path(BUSYBOX).read_bytes(), mode=0o755)


def tar(*entries):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for info, data in entries:
            archive.addfile(info, data)
    return out.getvalue()


def sha(data):
    return hashlib.sha256(data).hexdigest()


def configuration(layers, settings, architecture):
    return json.dumps({"architecture": architecture, "os": "linux", "config": settings, "rootfs": {
        "type": "layers", "diff_ids": [f"sha256:{sha(layer)}" for layer in layers]}}).encode()


def oci_files(layers, settings=None, architecture="amd64"):
    """A layout as {path: bytes}, with an index that lists another platform first."""
    files = {"oci-layout": b'{"imageLayoutVersion":"1.0.0"}'}

    def blob(data):
        data = data if isinstance(data, bytes) else json.dumps(data).encode()
        files[f"blobs/sha256/{sha(data)}"] = data
        return {"digest": f"sha256:{sha(data)}", "size": len(data)}

    manifest = blob({"config": blob(configuration(layers, settings, architecture)),
                     "layers": [blob(gzip.compress(layer, 1, mtime=0)) for layer in layers]})
    absent = {"digest": "sha256:" + "0" * 64, "platform": {"architecture": "arm64", "os": "linux"}}
    files["index.json"] = json.dumps(
        {"manifests": [blob({"manifests": [absent, manifest]})]}).encode()
    return files


def docker_files(layers, settings=None, architecture="amd64"):
    config = configuration(layers, settings, architecture)
    files = {f"{i}/layer.tar": layer for i, layer in enumerate(layers)}
    manifest = [{"Config": f"{sha(config)}.json", "Layers": list(files)}]
    return {**files, f"{sha(config)}.json": config, "manifest.json": json.dumps(manifest).encode()}


def packed(files):
    return tar(*(entry(name, data) for name, data in files.items()))


def base_spec(cordon, base, **keys):
    """`base` is an archive's bytes, or the files of a folder."""
    name = cordon.new_path("base").name
    for path, data in base.items() if isinstance(base, dict) else [("", base)]:
        cordon.write(Path(name, path), data)
    return cordon.write(f"{name}.yaml", json.dumps({"cordon": 1, "base": name, **keys}))
