"""Finds the monitor's functions that a guest can reach, from the code that the compiler makes.

Each source of the monitor is compiled without inlining, with a section for each function. Its
relocations are then the call graph. Everything that monitor_main leads to counts, but for what is
called only through SET_UP. A function whose address is taken anywhere counts too, even there.
"""

import re
import subprocess
import tempfile
from pathlib import Path

from harness import FLAGS, ROOT, Mistake

LINK_MAP = ROOT / "build/host/monitor.map"

# These have returned before the monitor reads a byte of the image, a checkpoint or the guest.
SET_UP = {"create_vm", "receive_description", "monitor_confine", "receive_task"}

# It is assembly, and holds the bytes of a file.
ONLY_DATA = {"vmm/built_in_kernel"}

SECTION = re.compile(r"\.(?:text|data\.rel\.ro\.local|data\.rel\.ro|data\.rel\.local|data\.rel"
                     r"|data|rodata|bss)\.")


def output_of(*command):
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout


def monitor_sources():
    names = set(re.findall(r"build/host/([\w/]+)\.o\b", LINK_MAP.read_text()))
    return sorted(f"{name}.c" for name in names - ONLY_DATA)


class Graph:
    """A node is a source and the name of a function or a variable in it."""

    def __init__(self, sources):
        self.exported = {}  # for a name, its node
        self.functions = {}  # for a node, the file that defines it, which may be a header
        self.references = {}  # for a node, pairs of a name and whether it is only called
        with tempfile.TemporaryDirectory() as folder:
            for source in sources:
                self.add(source, Path(folder) / "source.o")

    def add(self, source, compiled):
        # A switch's jump table would look like a pointer to its function.
        output_of("gcc", *FLAGS, "-Ibuild/generated", "-O0", "-g1", "-fPIE", "-ffunction-sections",
                  "-fdata-sections", "-fno-jump-tables", "-c", source, "-o", compiled)

        for line in output_of("nm", "--defined-only", "--line-numbers", compiled).splitlines():
            _, kind, name, *place = line.split()
            self.references[source, name] = []
            if kind.isupper():
                self.exported[name] = source, name
            if kind in "tT":
                file = ROOT / place[0].rpartition(":")[0]
                if file.is_relative_to(ROOT):
                    self.functions[source, name] = str(file.relative_to(ROOT))

        # Here each relocation is under its instruction, which tells a call from a pointer.
        code = output_of("objdump", "--disassemble", "--reloc", "--no-show-raw-insn", compiled)
        for name, body in re.findall(r"^\w+ <([\w.]+)>:\n(.*?)(?:\n\n|\Z)", code, re.M | re.S):
            for instruction, target in re.findall(r":\t(\w+).*\n\s+\w+: R_\w+\t([\w.]+)", body):
                self.references[source, name].append((SECTION.sub("", target),
                                                      instruction == "call"))

        for records in output_of("objdump", "-r", compiled).split("RELOCATION RECORDS FOR [")[1:]:
            owner = source, SECTION.sub("", records.partition("]")[0])
            if owner in self.references and not records.startswith(".text"):
                for target in re.findall(r"^\w+ R_\w+ +([\w.]+)", records, re.M):
                    self.references[owner].append((SECTION.sub("", target), False))

    def targets(self, node):
        for name, is_call in self.references[node]:
            local = node[0], name
            target = local if local in self.references else self.exported.get(name)
            if target:
                yield target, is_call

    def closure(self, roots, stops=()):
        found, waiting = set(), list(roots)
        while waiting:
            node = waiting.pop()
            if node not in found and node[1] not in stops:
                found.add(node)
                waiting += [target for target, _ in self.targets(node)]
        return found

    def reachable(self, start, stops):
        """Pairs of a file and a function."""
        whole = self.closure([self.exported[start]])
        gone = stops - {name for _, name in whole}
        if gone:
            raise Mistake(f"{start} no longer leads to {', '.join(sorted(gone))}")

        pointed_to = [target for node in whole for target, is_call in self.targets(node)
                      if not is_call and target in self.functions]
        nodes = self.closure([self.exported[start], *pointed_to], stops)
        return {(self.functions[node], node[1]) for node in nodes if node in self.functions}


def guest_reachable():
    return Graph(monitor_sources()).reachable("monitor_main", SET_UP)
