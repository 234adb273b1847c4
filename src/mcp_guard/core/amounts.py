"""Amounts as people read them."""


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def share(part: float, whole: float) -> str:
    return f"{part / whole:.1%}" if whole else "-"


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:,.1f} s"
    return f"{seconds * 1000:.{1 if seconds < 0.01 else 0}f} ms"


def size(count: int) -> str:
    for unit, worth in ("GB", 10**9), ("MB", 10**6), ("KB", 10**3):
        if count >= worth:
            return f"{count / worth:.1f} {unit}"
    return f"{count} B"
