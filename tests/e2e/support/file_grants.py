"""Shell tasks with file grants."""

import os

INPUT = {"input": "/in"}
OUTPUT = {"output": "/out", "size": "64M"}
VOLUME = {"volume": "/vol", "size": "64M"}
WAIT = "echo ready; read line"


def arguments(cordon, script, limits=None, **bindings):
    """Each binding is NAME=(grant, host path)."""
    spec = cordon.shell_spec(grants={name: grant for name, (grant, _) in bindings.items()},
                             limits=limits or {})
    binds = [f"--bind={name}={path}" for name, (_, path) in bindings.items()]
    return [*binds, spec, "--", script]


def run(cordon, script, **keys):
    return cordon.run(*arguments(cordon, script, **keys))


def start_waiting(cordon, script, **keys):
    process = cordon.start("run", *arguments(cordon, script, **keys))
    assert process.stdout.readline() == b"ready\n"
    return process


def contents(folder):
    return {str(path.relative_to(folder)): os.readlink(path) if path.is_symlink() else
            None if path.is_dir() else path.read_bytes() for path in folder.rglob("*")}
