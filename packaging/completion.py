"""Prints shell completion, made from --help: completion.py bash|zsh CORDON"""

import re
import shlex
import sys
from pathlib import Path

from usage import Command, Option, read_commands

FILES = {"FILE", "IMAGE", "SPEC", "SOCKET", "CHECKPOINT", "JWKS", "PROGRAM", "PATH"}


def kind_of(option: Option) -> str:
    if option.value in FILES:
        return "file"
    return {"": "flag", "DIR": "folder", "NAME=PATH": "binding"}.get(option.value, "text")


def bash(commands: list[Command]) -> str:
    cases = ""
    for command in commands:
        options = " ".join(f"[{name}]={kind_of(option)}"
                           for option in command.options for name in option.names)
        cases += (f"    {command.name})\n        options=({options})\n"
                  f"        operands='{' '.join(command.words)}' ;;\n")
    template = Path(__file__).with_name("completion.bash").read_text()
    return (template.replace("    # CASES\n", cases)
            .replace("COMMANDS", " ".join(command.name for command in commands)))


def zsh_option(name: str, option: Option) -> str:
    action = {"file": "_files", "folder": "_files -/", "binding": "_cordon_binding"}
    help = re.sub(r"([][:\\])", r"\\\1", option.help)
    if not option.value:
        return shlex.quote(f"{name}[{help}]")
    value = option.value.replace(":", r"\:")
    joint = "=" if name.startswith("--") else ""
    return shlex.quote(f"*{name}{joint}[{help}]:{value}:{action.get(kind_of(option), ' ')}")


def zsh(commands: list[Command]) -> str:
    summaries = "".join(f"    {shlex.quote(f'{each.name}:{each.summary}')}\n" for each in commands)
    cases = ""
    for command in commands:
        specs = [zsh_option(name, option) for option in command.options for name in option.names]
        specs += [f"'1:word:({' '.join(command.words)})'"] if command.words else []
        cases += f"{command.name})\n    " + " \\\n        ".join(
            ["_arguments -S", *specs, "'*:file:_files' ;;\n"])
    template = Path(__file__).with_name("completion.zsh").read_text()
    return template.replace("    # SUMMARIES\n", summaries).replace("# CASES\n", cases)


print({"bash": bash, "zsh": zsh}[sys.argv[1]](read_commands(sys.argv[2])), end="")
