"""Adds the check on an index that CBMC leaves out.

CBMC holds `pointer->array[index]` only to the bounds of the whole struct, so it misses an index
that runs on into the next member. This gives each such index an assertion against its own array.
"""

import re

NOT_CODE = re.compile(r'^#.*|"(?:\\.|[^"\\\n])*"|\'(?:\\.|[^\'\\\n])*\'', re.M)
OPENERS = {")": "(", "]": "["}

# A pointer has no size to be held to. Nor has a flexible array, whose size CBMC takes for 0.
AFTER = ('); __CPROVER_assert(__builtin_types_compatible_p(__typeof__({0}), __typeof__(&{0}[0]))'
         ' || sizeof({0}) == 0 || checked_index < sizeof({0}) / sizeof({0}[0]),'
         ' "index within its array"); (long)checked_index; }})')
BEFORE = "({ unsigned long checked_index = (unsigned long)("


def partner(code, at, step):
    """The place of the bracket that pairs with the one at `at`."""
    depth = 0
    while True:
        depth += (code[at] in "([") - (code[at] in ")]")
        if depth == 0:
            return at
        at += step


def start_of_array(code, end):
    """Where the expression before the bracket at `end` starts. None for a designator."""
    at = end
    while True:
        before = code[max(at - 200, 0):at]
        name = re.search(r"\w+\s*$", before)
        if not name and before.rstrip()[-1:] in OPENERS:
            at = partner(code, at - 1 - (len(before) - len(before.rstrip())), -1)
            if code[at] == "(" and not re.match(r"\w", code[at - 1]):
                return at
            continue
        if not name:
            return None

        at -= len(name[0])
        member = re.search(r"(->|\.)\s*$", before[:name.start()])
        if not member:
            return at
        at -= len(member[0])


def check_indices(text):
    code = NOT_CODE.sub(lambda found: " " * len(found[0]), text)
    additions = []
    for found in re.finditer(r"(?:(?:->|\.)\w+|\])\[(?!0?\])", code):
        bracket = found.end() - 1
        start = start_of_array(code, bracket)
        array = " ".join(code[start:bracket].split()) if start else ""
        if "->" in array or "." in array:
            additions += [(bracket + 1, BEFORE), (partner(code, bracket, 1), AFTER.format(array))]

    for at, addition in sorted(additions, reverse=True):
        text = text[:at] + addition + text[at:]
    return text
