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
PROGRAMS = ["cordon", "cordon-gateway", "cordon-broker"]

LITERAL_OR_COMMENT = re.compile(r'"(?:\\.|[^"\\\n])*"|\'(?:\\.|[^\'\\\n])*\'|/\*.*?\*/|//[^\n]*',
                                re.DOTALL)


def code_lines(source: Path) -> int:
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


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("maps", type=Path, help="the folder of link maps and objects")
    parser.add_argument("--files", action="store_true", help="list each file, not each folder")
    options = parser.parse_args()

    monitor = sources(options.maps / "monitor.map")
    programs = {name: sources(options.maps / f"{name}.map") for name in PROGRAMS}
    in_monitor = report("The monitor", monitor, MONITOR_BUDGET, options.files)
    in_all = report("All host code that runs with a task", monitor.union(*programs.values()),
                    TOTAL_BUDGET, options.files)
    print("Programs, with their lines of code and their libraries:")
    for name, files in {"monitor": monitor, **programs}.items():
        lines = sum(map(code_lines, files))
        print(f"  {lines:6}  {name:15} {libraries(options.maps / f'{name}.map')}")
    print("The launcher, the monitor and the file helpers are processes of the program cordon.\n"
          "The monitor's figures are for the part of it that monitor_main can reach.")
    return 0 if in_monitor <= MONITOR_BUDGET and in_all <= TOTAL_BUDGET else 1


if __name__ == "__main__":
    sys.exit(main())
