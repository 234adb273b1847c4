"""Among lines that are alike, those that took longest or are the largest by far."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

_UNITS = {"ms": 1, "s": 1000, "B": 1, "kB": 2**10, "KB": 2**10, "MB": 2**20, "GB": 2**30}
_UNITS |= {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30}
_NUMBER = r"(\d{1,15}(?:\.\d{1,9})?)"
_MEASURES = (
    re.compile(rf"(?<![\w.:-]){_NUMBER} ?(ms|s)\b"),
    re.compile(rf"(?<![\w.:-]){_NUMBER} ?([kK]?B|[MG]B|[KMG]iB)\b"),
    re.compile(rf"   {_NUMBER}()(?: |$)"),  # a column of a listing, aligned to the right
)
_WIDTH, _TIMES_USUAL = 400, 10


def peaks(lines: Sequence[str], alike: Sequence[int]) -> Iterator[int]:
    """For each measure that the lines have, the one with the greatest, if that is many times what is usual."""
    for measure in _MEASURES:
        if measure.search(lines[alike[0]], 0, _WIDTH):
            found = ((measure.search(lines[index], 0, _WIDTH), index) for index in alike)
            amounts = sorted((float(each[1]) * _UNITS.get(each[2], 1), index) for each, index in found if each)
            if amounts[-1][0] > amounts[len(amounts) // 2][0] * _TIMES_USUAL:
                yield amounts[-1][1]
