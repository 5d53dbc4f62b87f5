"""Prints a man page, made from a Markdown page in man/: manual.py PAGE CORDON

The page's first line is "NAME(SECTION): SUMMARY". These lines stand for more:

    @commands               each command and option, from --help
    @FILE [HEADING, ...]    those sections of a page of the manual, or all of it
"""

import itertools
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from usage import Command, Option, ask, read_commands

ROOT = Path(__file__).resolve().parents[1]


def escape(text: str) -> str:
    special = {"\\": r"\e", "-": r"\-", "'": r"\(aq", "`": r"\(ga", "~": r"\(ti", "^": r"\(ha",
               "…": "...", "\t": "    "}
    return "".join(special.get(letter, letter if letter.isascii() else rf"\[u{ord(letter):04X}]")
                   for letter in text)


def guard(line: str) -> str:
    return r"\&" + line if line.startswith(".") else line


def unlink(link: re.Match[str]) -> str:
    text, page = link[1], link[2].partition("#")[0]
    return text if not page or text.strip("`") in page else f"{text} ({page})"


def inline(text: str) -> Iterator[str]:
    """Markdown's running text, as lines that are short enough for mandoc."""
    text = re.sub(r"\[([^]]+)\]\(([^)\s]+)\)", unlink, " ".join(text.split()))
    parts = text.split("`")
    roff = "".join(rf"\fB{escape(part)}\fR" if i % 2 else
                   re.sub(r"\*\*(.+?)\*\*", r"\\fI\1\\fR", escape(part))
                   for i, part in enumerate(parts))
    for line in re.findall(r"\S.{0,74}(?= |$)|\S+", roff):
        yield guard(line.rstrip())


def item(tag: str, text: str) -> Iterator[str]:
    yield from (".TP", " ".join(inline(tag)) or r"\&", *(list(inline(text)) or [r"\&"]))


def table(lines: list[str]) -> Iterator[str]:
    """Each row becomes a tagged paragraph, which fits a terminal of any width."""
    heads, _, *rows = [[cell.strip().replace(r"\|", "|")
                        for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in lines]
    for tag, *cells in rows:
        yield from item(tag, " ".join(
            cell if len(cells) == 1 else f"{head}: {cell.rstrip('.')}."
            for head, cell in zip(heads[1:], cells) if cell))


def convert(markdown: str) -> Iterator[str]:
    for i, part in enumerate(re.split(r"^```.*\n", markdown, flags=re.M)):
        if i % 2:
            code = [guard(escape(line).rstrip()) for line in part.splitlines()]
            yield from (".PP", ".RS 4", ".nf", *code, ".fi", ".RE")
            continue
        for block in filter(None, map(str.strip, re.split(r"\n\s*\n", part))):
            if heading := re.fullmatch(r"(#+) (.*)", block):
                title = escape(heading[2].upper() if heading[1] == "##" else heading[2])
                yield f".{'SH' if heading[1] == '##' else 'SS'} {title}"
            elif block.startswith("|"):
                yield from table(block.splitlines())
            elif re.match(r"(-|\d+\.) ", block):
                for mark, text in re.findall(r"^(-|\d+\.) (.*(?:\n .*)*)", block, re.M):
                    yield from (r".IP \(bu 2" if mark == "-" else f".IP {mark} 4", *inline(text))
            else:
                yield from (".PP", *inline(block))


def sections(path: str, *wanted: str) -> str:
    text = (ROOT / path).read_text().partition("\n")[2]
    if not wanted:
        return text
    _, *parts = re.split(r"^## (.*)\n", text, flags=re.M)
    found = dict(zip(parts[::2], parts[1::2]))
    for name in set(wanted) - set(found):
        sys.exit(f"{sys.argv[1]} needs the section \"{name}\" of {path}")
    return "".join(f"## {name}\n{found[name]}\n" for name in wanted)


def describe(commands: list[Command]) -> Iterator[str]:
    yield ".SH COMMANDS"
    options: dict[str, Option] = {}
    for command in commands:
        yield from item(", or ".join(f"`{usage}`" for usage in command.usages),
                        f"{command.summary}.")
        options.update({option.names[0]: option for option in command.options})
    yield ".SH OPTIONS"
    for name, option in options.items():
        users = [each.name for each in commands if any(name in o.names for o in each.options)]
        scope = "every command" if len(users) == len(commands) else ", ".join(users)
        yield from item(", ".join(f"`{each}`" for each in option.names) + f" {option.value}",
                        f"{option.help[0].upper()}{option.help[1:]}. For {scope}.")


def date() -> str:
    """That of the last commit, so that two builds agree."""
    log = subprocess.run("git log -1 --format=%ct", shell=True, cwd=ROOT, capture_output=True)
    seconds = os.environ.get("SOURCE_DATE_EPOCH") or log.stdout or os.stat(__file__).st_mtime
    return time.strftime("%Y-%m-%d", time.gmtime(int(seconds)))


def page(source: str, cordon: str) -> Iterator[str]:
    title, _, body = source.partition("\n")
    name, section, summary = re.split(r"\(|\): ", title, maxsplit=2)
    yield f'.TH {name.upper()} {section} {date()} "{ask(cordon, "--version").strip()}"'
    yield from (".nh", ".ad l", ".SH NAME", rf"{escape(name)} \- {escape(summary)}")
    for i, part in enumerate(re.split(r"^@(.*)\n", body, flags=re.M)):
        if part == "commands":
            yield from describe(read_commands(cordon))
        else:
            yield from convert(sections(*re.split(r"(?<=\.md) |, ", part)) if i % 2 else part)


def main() -> None:
    lines = ["", *page(Path(sys.argv[1]).read_text(), sys.argv[2])]
    for before, line in itertools.pairwise(lines):
        if line != ".PP" or not before.startswith((".SH", ".SS")):
            print(line)


main()
