#!/usr/bin/python3
"""Approves a modest change to a deployment's memory, once its dry run has gone well."""

import json
import sys
from typing import Any


def is_modest(write: Any) -> bool:
    if write["method"] != "PATCH":
        return False
    change = json.loads(write["body"])
    return list(change) == ["memoryMiB"] and 0 < change["memoryMiB"] <= 1024


def main() -> int:
    write = json.load(sys.stdin)
    if not is_modest(write):
        return 1
    if "dry_run" not in write:
        print("dry-run")
        return 1
    return 0 if write["dry_run"].get("status") == 200 else 1


if __name__ == "__main__":
    sys.exit(main())
