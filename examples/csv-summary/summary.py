"""Reads CSV with a header row from stdin, and prints a JSON summary of each column."""

import csv
import json
import math
import statistics
import sys
from collections import Counter


def as_numbers(values: list[str]) -> list[float]:
    try:
        numbers = [float(value) for value in values]
    except ValueError:
        return []
    return numbers if all(map(math.isfinite, numbers)) else []


def summarize(cells: list[str]) -> dict[str, object]:
    values = [cell for cell in cells if cell]
    missing = len(cells) - len(values)
    if numbers := as_numbers(values):
        return {"missing": missing, "min": min(numbers), "max": max(numbers),
                "mean": round(statistics.fmean(numbers), 2), "sum": math.fsum(numbers)}
    counts = Counter(values)
    return {"missing": missing, "distinct": len(counts), "most_common": dict(counts.most_common(2))}


def main() -> None:
    reader = csv.DictReader(open(sys.stdin.fileno(), encoding="utf-8-sig", newline=""))
    rows = list(reader)
    columns = {name: summarize([row[name] for row in rows]) for name in reader.fieldnames or []}
    print(json.dumps({"rows": len(rows), "columns": columns}, indent=2, ensure_ascii=False))


if __name__ == "__main__":
    main()
