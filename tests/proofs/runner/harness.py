"""Reads a harness, and turns it into the text that CBMC is given. docs/proofs.md has the format.

A harness includes the product's own .c files. The preprocessor resolves those includes and leaves
macros alone. In its output, and nowhere else, bounds are lowered, probes are set and guards are
taken out.
"""

import dataclasses
import re
import subprocess
from pathlib import Path

from indices import check_indices

ROOT = Path(__file__).resolve().parents[3]
FOLDER = ROOT / "tests/proofs"
FLAGS = ["-std=gnu11", "-I.", "-D_GNU_SOURCE", "-D__CPROVER__"]

KEYS = "Bound|Wraps|Unwind|Contract|Without|Mutant|Solver|Slow|Rejected"
DIRECTIVE = re.compile(rf"^ \* ({KEYS}): (.*)", re.M)
PROOF = re.compile(r"(/\*(?:(?!\*/).)*\*/)\nvoid prove_(\w+)\(void\)", re.S)
LINE_MARKER = re.compile(r'^(# (\d+) "(?:\./)?(.*)".*)\n', re.M)
FUNCTION = re.compile(r"^(\w[^(;{}\n]*?\b(\w+)\([^;{}]*\)\n\{.*?^\})", re.M | re.S)
PROBE = ' __CPROVER_assert(0, "probe");'


class Mistake(Exception):
    """A harness does not fit the sources."""


@dataclasses.dataclass
class Line:
    file: str
    number: int
    text: str

    @property
    def is_products(self):
        return not self.file.startswith(("/", "<", "tests/"))


@dataclasses.dataclass
class Proof:
    path: Path
    function: str
    directives: list  # those at the top of the file, and then its own

    @property
    def name(self):
        return f"{self.path.stem}.{self.function.removeprefix('prove_')}"

    def values(self, key):
        return [value for name, value in self.directives if name == key]

    def words(self, key):
        return " ".join(self.values(key)).split()

    def mutants(self):
        """Pairs of a text in the product, and what is put in its place."""
        pairs = [tuple(quoted(value)) for value in self.values("Mutant")]
        for value in self.values("Without"):
            guard, = quoted(value)
            pairs.append((guard, "if (0)" if re.match(r"(\w+: )?if \(", guard) else ";"))
        if not pairs:
            raise Mistake("it names no guard without which it must fail")
        return pairs


def quoted(value):
    return re.findall(r"`([^`]*)`", value)


def directives_of(comment):
    """A line that is indented further goes on with the directive above it."""
    return DIRECTIVE.findall(re.sub(r"\n \*  +", " ", comment))


def shared_directives(path):
    """Those in the first comments of the models that a file includes, and then in its own."""
    text = path.read_text()
    models = re.findall(r'^#include "(tests/proofs/models/.*)"', text, re.M)
    inherited = [directive for model in models for directive in shared_directives(ROOT / model)]
    return inherited + directives_of(text.partition("*/")[0])


def read_proofs(path):
    text = path.read_text()
    shared = shared_directives(path)
    proofs = [Proof(path, f"prove_{name}", shared + directives_of(comment))
              for comment, name in PROOF.findall(text)]
    if len(proofs) != text.count("\nvoid prove_"):
        raise Mistake(f"{path.name}: each proof needs a comment that states its theorem")
    return proofs


def all_proofs():
    return [proof for path in sorted(FOLDER.glob("*/*.c")) for proof in read_proofs(path)]


def preprocess(*arguments, text=None):
    result = subprocess.run(["gcc", "-E", "-fdirectives-only", *FLAGS, *arguments], cwd=ROOT,
                            input=text, capture_output=True, text=True)
    if result.returncode:
        raise Mistake(result.stderr)
    return result.stdout


def resolve_includes(path):
    """Only the product's text is ever changed, so any other is kept in large pieces."""
    pieces = LINE_MARKER.split(preprocess(str(path.relative_to(ROOT))))
    lines = []
    for marker, number, file, text in zip(*(pieces[start::4] for start in range(1, 5))):
        lines.append(Line("<marker>", 0, marker))
        if Line(file, 0, "").is_products:
            lines += [Line(file, *line) for line in enumerate(text.splitlines(), int(number))]
        elif text:
            lines.append(Line(file, int(number), text.removesuffix("\n")))
    return lines


def find_lines(lines, text):
    """The product's lines that hold the text. `NAME: text` looks only in the function NAME."""
    within, text = re.fullmatch(r"(?:(\w+): )?(.*)", text).groups()
    found, function = [], None
    for line in lines:
        if not line.is_products:
            continue
        start = re.match(r"\w[^(]*?(\w+)\(", line.text)
        if start:
            function = start[1]
        if text in line.text and within in (None, function):
            found.append(line)
    return found, text


def find_guard(lines, guard):
    found, text = find_lines(lines, guard)
    if len(found) != 1:
        raise Mistake(f"the sources must have `{guard}` once, and have it {len(found)} times")
    return found[0], text


def take_out_guard(lines, old, new):
    line, text = find_guard(lines, old)
    line.text = line.text.replace(text, new)


def lower_bound(lines, bound):
    name, value = bound
    found = [line for line in lines if line.text.startswith(f"#define {name} ")]
    if not found:
        raise Mistake(f"the sources define no {name}")
    for line in found:
        line.text = f"#define {name} {value}"


def allow_wrapping(lines, expression):
    found, _ = find_lines(lines, expression)
    if not found:
        raise Mistake(f"the sources have no `{expression}`")
    for line in found:
        line.text = "\n".join([
            "#pragma CPROVER check push", '#pragma CPROVER check disable "unsigned-overflow"',
            f'# {line.number} "{line.file}"', line.text,
            "#pragma CPROVER check pop", f'# {line.number + 1} "{line.file}"'])


def set_probes(lines):
    """A probe is an assertion that is false, so CBMC reports it exactly if some run gets there."""
    for line in lines:
        if line.is_products and line.text == "{":
            line.text += PROBE


def supply_contracts(text):
    """A function that has no body here gets that of contract_NAME, if there is one."""
    defined = set(re.findall(r"^\w[^(;{}]*?(\w+)\([^;{}]*\)\n\{", text, re.M))
    return re.sub(r"\bcontract_(\w+)",
                  lambda name: name[0] if name[1] in defined else name[1], text)


def drop_unused_functions(proof, text):
    """This saves time, and lets a result stand when other code changes.

    A function that is dropped by mistake fails the proof, for a call of one with no body does.
    """
    pieces = FUNCTION.split(text)
    between, bodies, names = pieces[::3], pieces[1::3], pieces[2::3]
    unused = dict(zip(names, bodies))

    # Between functions, a name that a bracket follows is only a prototype.
    wanted = [proof.function, *(f"contract_{name}" for name in proof.words("Contract")),
              *unused.keys() & re.findall(r"\b\w+\b(?! ?\()", "".join(between))]
    for name in wanted:
        wanted += set(re.findall(r"\w+", unused.pop(name, "")))

    kept = [re.sub(r"^(?!# \d).*", "", body, flags=re.M) if name in unused else body
            for name, body in zip(names, bodies)]
    return "".join(before + body for before, body in zip(between, [*kept, ""]))


def program_text(proof, lines, mutant=None):
    """A mutant has no probes, so whatever fails in it is a true failure."""
    lines = [dataclasses.replace(line) for line in lines]
    for bound in dict(bound.split(" = ") for bound in proof.values("Bound")).items():
        lower_bound(lines, bound)
    for value in proof.values("Wraps"):
        allow_wrapping(lines, *quoted(value))

    if mutant:
        take_out_guard(lines, *mutant)
    else:
        set_probes(lines)

    text = supply_contracts("\n".join(line.text for line in lines) + "\n")
    if mutant:
        text = re.sub(r"^(#define PROBE\(what\)) .*", r"\1 (void)0", text, flags=re.M)
    text = preprocess("-fpreprocessed", "-ftrack-macro-expansion=0", "-w", "-xc", "-", text=text)
    return check_indices(drop_unused_functions(proof, text))
