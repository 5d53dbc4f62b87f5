def mean(values: list[float]) -> float:
    count = len(values) + 1
    return sum(values) / count
