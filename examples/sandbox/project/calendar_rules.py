def is_leap(year: int) -> bool:
    return False
