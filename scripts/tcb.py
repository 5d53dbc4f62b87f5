"""Counts the trusted code, enforces its budgets, and lists the libraries that each process links.

What counts is decided by the linker, not by a list: a source file counts in full, with every header
of ours that it includes, if a link map shows any of it. A line counts unless it is blank or only a
comment.
"""

import argparse
import re
import sys
from collections import Counter
from pathlib import Path

MONITOR_BUDGET = 8000
TOTAL_BUDGET = 30000

# The processes that hold a task's authority, by their link maps. The monitor and the file helper
# are processes of the program cordon, and each has a map of the part that it can reach.
PROCESSES = {
    "monitor": "monitor",
    "file helper": "files-helper",
    "launcher": "cordon",
    "gateway": "cordon-gateway",
    "broker": "cordon-broker",
    "courier": "cordon-courier",
    "audit": "cordon-audit",
}

# These only call cordon, as any program may. They are listed, and have no budget.
CLIENTS = Path("clients")
CLIENT_SUFFIXES = {".c", ".h", ".py"}

LITERAL_OR_COMMENT = re.compile(r'"(?:\\.|[^"\\\n])*"|\'(?:\\.|[^\'\\\n])*\'|/\*.*?\*/|//[^\n]*',
                                re.DOTALL)


def python_lines(source: Path) -> int:
    lines = (line.strip() for line in source.read_text().splitlines())
    return sum(1 for line in lines if line and not line.startswith("#"))


def code_lines(source: Path) -> int:
    if source.suffix == ".py":
        return python_lines(source)

    def without_comment(match: re.Match[str]) -> str:
        return "\n" * match[0].count("\n") if match[0].startswith("/") else match[0]

    code = LITERAL_OR_COMMENT.sub(without_comment, source.read_text())
    return sum(1 for line in code.splitlines() if line.strip())


def sources(link_map: Path) -> set[Path]:
    objects = set(re.findall(rf"{re.escape(str(link_map.parent))}/([\w/]+)\.o\b",
                             link_map.read_text()))
    found = {Path(word) for name in objects
             for word in (link_map.parent / f"{name}.d").read_text().split()
             if word.endswith((".c", ".h"))}
    if not found:
        sys.exit(f"tcb: {link_map} names none of our code")
    return found


def libraries(link_map: Path) -> str:
    """The start of a map lists the archive members and shared libraries that were needed."""
    needed = link_map.read_text().partition("\nLinker script and memory map")[0]
    names = set(re.findall(r"^(?:/\S*/)?(lib[\w+-]+?)(?:-[\d.]+)?\.(?:a|so)\b", needed, re.M))
    return " ".join(sorted(names - {"libc_nonshared", "libgcc_eh"} | {"libc"}))


def report(title: str, files: set[Path], budget: int, each_file: bool) -> int:
    parts: Counter[str] = Counter()
    for path in files:
        parts[str(path if each_file else path.parent)] += code_lines(path)
    total = sum(parts.values())
    print(f"{title}: {total} lines of code in {len(files)} files; the budget is {budget}")
    for name, lines in sorted(parts.items()):
        print(f"  {lines:6}  {name}")
    if total > budget:
        print(f"tcb: {title}: {total - budget} lines over the budget", file=sys.stderr)
    return total


def report_processes(maps: Path, processes: dict[str, set[Path]]) -> None:
    print("Each process: its lines, those that no process above it has, and its libraries:")
    seen: set[Path] = set()
    for name, files in processes.items():
        lines, added = sum(map(code_lines, files)), sum(map(code_lines, files - seen))
        print(f"  {lines:6} {added:6}  {name:12} {libraries(maps / f'{PROCESSES[name]}.map')}")
        seen |= files
    print("The launcher is the whole program cordon, which holds the two above it, `apply` and\n"
          "the question about trust. The courier serves `apply`, and audit handles receipts.")


def report_clients() -> None:
    print("Clients, which only call cordon and are not counted above:")
    for folder in sorted(CLIENTS.glob("*/")):
        files = [path for path in folder.rglob("*") if path.suffix in CLIENT_SUFFIXES]
        if files:
            print(f"  {sum(map(code_lines, files)):6}  {folder}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("maps", type=Path, help="the folder of link maps and objects")
    parser.add_argument("--files", action="store_true", help="list each file, not each folder")
    options = parser.parse_args()

    processes = {name: sources(options.maps / f"{program}.map")
                 for name, program in PROCESSES.items()}
    in_monitor = report("The monitor", processes["monitor"], MONITOR_BUDGET, options.files)
    in_all = report("All host code that runs with a task", set().union(*processes.values()),
                    TOTAL_BUDGET, options.files)
    report_processes(options.maps, processes)
    report_clients()
    return 0 if in_monitor <= MONITOR_BUDGET and in_all <= TOTAL_BUDGET else 1


if __name__ == "__main__":
    sys.exit(main())
