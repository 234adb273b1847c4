"""Which fields become a table's columns: those that tell the most for their tokens, without repeating each other."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence

from mcp_guard.parsers.sampling import spaced
from mcp_guard.views.roles import WORDED, Role, depth_of, key_words
from mcp_guard.views.tabular.fields import Field
from mcp_guard.views.values import text_of

# What each further field of a role is worth, beside the one before.
_DECAY = {
    Role.ID: 0.25,
    Role.LINK: 0.2,
    Role.STATUS: 0.65,
    Role.URL: 0.3,
    Role.OPAQUE: 0.3,
    Role.TIME: 0.7,
    Role.PERSON: 0.35,
    Role.KIND: 0.6,
    Role.LABEL: 0.6,
}
# The least worth at which a field can stand for its role.
_ESSENTIAL = {
    Role.LABEL: 3,
    Role.MESSAGE: 3,
    Role.ID: 5.5,
    Role.STATUS: 5,
    Role.TIME: 3,
    Role.PERSON: 4,
    Role.KIND: 4.5,
}
_MAX_BRIEF_COST = 20
_MAX_ESSENTIAL = 8
_MAX_MISSES = 2
_USUAL_DECAY = 0.88
_MAX_CANDIDATES = 80
_PROBES = 24
_MIN_MERIT = 0.05
_NAMING = (Role.LABEL, Role.MESSAGE, Role.TIME, Role.KIND, Role.OTHER)
_NO_NAMES = (Role.BODY, Role.MESSAGE, Role.STATUS, Role.FLAG)
_MAX_NAMING, _MAX_NAME_COST = 3, 60
# How many fields of each role a page has.
_STEADY = {Role.ID: 2, Role.LABEL: 2, Role.MESSAGE: 1, Role.STATUS: 2, Role.TIME: 1, Role.PERSON: 1, Role.KIND: 1}
_STEADY_COLUMNS = 8


def ranked(fields: Sequence[Field]) -> list[Field]:
    """The fields from the most telling down. One that only repeats a better one is left out."""
    if not fields:
        return []
    probes = spaced(range(fields[0].total), _PROBES)
    candidates = sorted(fields, key=lambda field: -field.worth * field.presence**0.5)[:_MAX_CANDIDATES]
    merits = {field: field.worth * field.presence**0.5 / (field.cost + 4) ** 0.35 for field in candidates}
    cells = {field: _probed(field, probes) for field in candidates}
    groupings = {field: _grouping(cells[field]) for field in candidates}
    chosen: list[Field] = []
    while merits:
        best = max(merits, key=merits.__getitem__)
        if merits.pop(best) < _MIN_MERIT:
            break
        # A full name stands in for the short one that it holds.
        if short := next((field for field in chosen if _is_part(field, best, cells)), None):
            chosen[chosen.index(short)] = best
        else:
            chosen.append(best)
        for field in [field for field in merits if not field.kept]:
            if _repeats(cells[field], cells[best]):
                del merits[field]
                continue
            if field.role is best.role:
                # A second name adds little to the first, but an image or a path says something else.
                is_other = field.role is Role.LABEL and _last_word(field) != _last_word(best)
                merits[field] *= (_USUAL_DECAY if is_other else _DECAY.get(field.role, _USUAL_DECAY)) ** best.presence
            if field.role is Role.LINK and _repeats(cells[best], cells[field], shortest=2):
                merits[field] *= 0.25
            if groupings[best] and groupings[field] == groupings[best]:
                merits[field] *= 0.5
    return chosen


def essential(fields: Sequence[Field]) -> list[Field]:
    """Of the ranked fields, those without which a row says too little: what it is, how it stands, when and who.

    Where records differ in kind, it takes several fields to give each record a name.
    """
    covered = dict.fromkeys(_ESSENTIAL, 0.0)
    # Whatever the fields are called, the words that best tell the records apart belong to every row.
    worded = [field for field in fields if field.role in (*WORDED, Role.KIND, Role.OTHER) and field.presence > 0.5]
    main = max(worded, key=lambda field: field.worth * field.variety, default=None)
    brief = next((field for field in worded if field.role is Role.BODY and _is_brief(field)), None)
    chosen: list[Field] = []
    for field in fields:
        wanted = covered.get(field.role, 1) + field.presence / 2 < 1 and field.worth >= _ESSENTIAL.get(field.role, 0)
        if field.kept or field in (main, brief) or (wanted and len(chosen) < _MAX_ESSENTIAL):
            chosen.append(field)
            covered[field.role] = covered.get(field.role, 1) + field.presence
    return chosen or list(fields[:1])


def naming(fields: Sequence[Field], in_order: Sequence[Field]) -> list[Field]:
    """The few fields that say which record a row is: its name, its id, and more if those leave records alike.

    `fields` are ranked. `in_order` has them as the records do, where keys tend to stand first.
    """
    needed = [field for field in essential(fields) if field.presence > 0.5]
    chosen = [field for field in needed if field.kept or field.role in (Role.LABEL, Role.MESSAGE, Role.ID)]
    total = fields[0].total
    # Neighbours are the likeliest to be alike.
    probes = {row for start in spaced(range(total - 1), _PROBES) for row in (start, start + 1)}

    def kinds(among: Sequence[Field]) -> int:
        return len(set(zip(*(_probed(field, sorted(probes)) for field in among), strict=True)))

    told_apart = kinds(chosen)
    first = [field for field in in_order if field in fields and field.presence > 0.8 and field.cost < _MAX_BRIEF_COST]
    first.sort(key=lambda field: (field.role is not Role.ID, field not in needed or field.role not in _NAMING))
    for field in first:
        if told_apart >= 0.9 * len(probes) or len(chosen) >= _MAX_NAMING:
            break
        if (more := kinds([*chosen, field])) > told_apart + 0.15 * len(probes):
            chosen, told_apart = [*chosen, field], more
    return chosen or list(fields[:1])


def taken_by_tools(fields: Sequence[Field], parameters: Collection[str], subject: str) -> list[Field]:
    """The fields that the server's tools take to name a record, as `number` goes into `issue_number`.

    `subject` says what the records are, as the tool's and the list's names do.
    """
    topics = {word.removesuffix("s") for word in key_words(subject)}
    wanted = [set(key_words(name)) for name in parameters]

    def fit(field: Field) -> int:
        own = set(key_words(field.column.keys[-1]))
        rests = [words - own for words in wanted if own and own <= words]
        if any(word.removesuffix("s") in topics for rest in rests for word in rest):
            return 3
        if field.role is not Role.MEASURE and (set() in rests or own - topics in wanted):
            return 2
        return int(bool(rests) and field.role is Role.ID)

    own = (field for field in fields if wanted and not depth_of(field.column.keys) and field.role not in _NO_NAMES)
    fits = {field: fit(field) for field in own if field.presence > 0.9 and field.variety > 0.9}
    # A title may be required to make a record, which must not crowd out the id that fetches one.
    best = max((each for field, each in fits.items() if field.role is not Role.LABEL or each > 2), default=0) or 2
    return [field for field, each in fits.items() if each >= best and field.cost < _MAX_NAME_COST][:_MAX_NAMING]


def steady(fields: Sequence[Field]) -> list[Field]:
    """The columns for a page of a longer list. They go by names and places alone, so that each page has the same."""
    usual = [field for field in fields if field.presence > 0.5 and "[]" not in field.name]
    usual.sort(key=lambda field: depth_of(field.column.keys))
    chosen = [field for field in fields if field.kept]
    for role, most in _STEADY.items():
        alike = [field for field in usual if field.role is role and depth_of(field.column.keys) <= 2]
        on_top = [field for field in alike if not depth_of(field.column.keys)]
        if role is not Role.ID or all(field.role is not role for field in chosen):
            chosen += on_top[:most] or [field for field in alike if role is not Role.ID][:1]
    has_words = any(field.role in WORDED and not depth_of(field.column.keys) for field in chosen)
    plain = (Role.MEASURE, Role.OTHER) if has_words else (Role.MEASURE, Role.OTHER, Role.BODY)
    further = [field for field in usual if field.role in plain and depth_of(field.column.keys) <= 1]
    return list(dict.fromkeys(chosen + further))[: max(len(chosen), _STEADY_COLUMNS)]


def fitting(needed: Sequence[Field], fields: Sequence[Field], width: float, rows: int) -> list[Field]:
    """The needed fields, and the next best that fit a row of `width` tokens. A name is paid for once in `rows`."""
    chosen = list(needed)
    width -= sum(field.cost for field in chosen)
    misses = 0
    for field in [field for field in fields if field not in chosen]:
        cost = field.cost + (0 if field.is_sparse else len(field.name) / 4 / rows)
        if cost <= width:
            chosen.append(field)
            width -= cost
        elif (misses := misses + 1) > _MAX_MISSES:
            break
    return chosen


def _last_word(field: Field) -> tuple[str, ...]:
    return key_words(field.column.keys[-1])[-1:]


def _is_brief(text: Field) -> bool:
    """A record's own description, where that is a line or less."""
    return len(text.column.keys) == 1 and text.variety > 0.8 and text.cost < _MAX_BRIEF_COST


def _is_part(name: Field, longer: Field, cells: dict[Field, list[str]]) -> bool:
    are_names = name.role is longer.role is Role.LABEL and not name.kept
    return are_names and longer.cost < 2 * name.cost + 2 and _repeats(cells[name], cells[longer], shortest=2)


def _probed(field: Field, probes: Sequence[int]) -> list[str]:
    return ["" if (value := field.column.get(row)) is None else text_of(value)[:200] for row in probes]


def _repeats(cells: Sequence[str], others: Sequence[str], *, shortest: int = 6) -> bool:
    filled = [(cell, other) for cell, other in zip(cells, others, strict=True) if cell]
    repeated = sum(cell == other or (len(cell) >= shortest and cell in other) for cell, other in filled)
    return len(filled) > 1 and repeated >= 0.85 * len(filled)


def _grouping(cells: Sequence[str]) -> tuple[int, ...]:
    """Which rows share a value. Two fields that group the rows alike say the same, as a user's name and id do."""
    counts = Counter(cells)
    return tuple(map(cells.index, cells)) if 1 < len(counts) < 0.7 * len(cells) else ()
