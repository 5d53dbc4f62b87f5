"""cordon's commands and options, as its own --help gives them."""

import dataclasses
import re
import subprocess


@dataclasses.dataclass
class Option:
    names: list[str]
    value: str
    help: str


@dataclasses.dataclass
class Command:
    name: str
    summary: str
    usages: list[str]
    options: list[Option]

    @property
    def words(self) -> list[str]:
        """The fixed words that can be its first operand, as in `warm list|prune`."""
        first = re.match(rf"cordon {self.name} \[?([a-z]+(\|[a-z]+)+)", self.usages[0])
        return first[1].split("|") if first else []


def ask(cordon: str, *words: str) -> str:
    return subprocess.run([cordon, *words], check=True, stdout=subprocess.PIPE, text=True).stdout


def read_options(text: str) -> list[Option]:
    options = []
    for name, value, help in re.findall(r"^  (--[\w-]+) (?:([A-Z][A-Z=:|]+) )? *(.*)", text, re.M):
        help, _, short = help.partition("; also ")
        options.append(Option([name, *filter(None, [short])], value, help))
    return options


def read_commands(cordon: str) -> list[Command]:
    commands = []
    for name, summary in re.findall(r"^  ([a-z-]+)  +(.*)", ask(cordon, "--help"), re.M):
        text = ask(cordon, name, "--help")
        usages = re.findall(r"^(?:Usage:| {6}) (cordon .*)", text, re.M)
        commands.append(Command(name, summary, usages, read_options(text)))
    return commands
