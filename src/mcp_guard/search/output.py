"""The shape of a tool's output in one short line, so that a script can be written without a trial call."""

from mcp_guard.core import tokens
from mcp_guard.core.model import Json, as_list, as_object
from mcp_guard.core.terminal import one_line
from mcp_guard.search.notation import field_name
from mcp_guard.search.schema import References

_MOST_TOKENS = 40
_LONGEST_LINE = 300
_MOST_PARTS = 32
"""Of one value's references and alternatives, which may loop."""
_SCALARS = ("string", "number", "integer", "boolean", "null")
_TRIES = (
    (4, 12, True), (4, 12, False), (3, 12, False), (2, 16, False), (3, 8, False), (2, 10, False), (2, 8, False),
    (2, 6, False), (2, 4, False), (1, 12, False), (1, 8, False), (1, 4, False), (1, 1, False),
)  # fmt: skip
"""Ever shorter forms: the levels of objects, the fields of each, and whether scalars have their types."""


def output_line(schema: Json) -> str:
    """Such as `returns {orders: {id, total}[], next}`. Empty if the schema says nothing."""
    references = References(schema)
    for levels, width, typed in _TRIES:
        try:
            shape = _Writer(references, width, typed=typed).shape(schema, levels)
        except OverflowError:
            continue
        if shape in ("", "object"):
            break
        if tokens.estimate(line := one_line(f"returns {shape}")) <= _MOST_TOKENS:
            return line
    return ""


class _Writer:
    """Raises OverflowError as soon as the line is sure to be too long, which bounds the work on any schema."""

    def __init__(self, references: References, width: int, *, typed: bool) -> None:
        self._references, self._width, self._typed = references, width, typed
        self._room = _LONGEST_LINE

    def shape(self, schema: object, levels: int) -> str:
        self._spend(3)
        parts = self._parts(schema)
        kinds = [kind for part in parts for kind in as_list(part.get("type")) or [part.get("type")]]
        if fields := {name: field for part in parts for name, field in as_object(part.get("properties")).items()}:
            return self._object(fields, levels) if levels else "{…}"
        if items := next(filter(None, (as_object(part.get("items")) for part in parts)), None):
            item = self.shape(items, levels)
            return f"({item})[]" if "|" in item and not item.endswith(("}", "]")) else f"{item}[]"
        if values := next(filter(None, (as_object(part.get("additionalProperties")) for part in parts)), None):
            return f"{{[key]: {self.shape(values, levels - 1) or 'any'}}}" if levels else "{…}"
        if "array" in kinds or "object" in kinds:
            return "[]" if "array" in kinds else "object"
        return "|".join(kind for kind in _SCALARS if kind in kinds) if self._typed else ""

    def _object(self, fields: Json, levels: int) -> str:
        """Where fields must go, the lists stay: they hold what a script is after."""
        names = list(fields)
        if len(names) > self._width:
            lists = [name for name in names[:100] if any("items" in part for part in self._parts(fields[name]))]
            kept = list(dict.fromkeys([*lists[: self._width // 2], *names]))[: self._width]
            names = [name for name in names if name in kept]
        members = []
        for name in names:
            self._spend(len(name))
            shape = self.shape(fields[name], levels - 1)
            members.append(f"{field_name(name)}: {shape}" if shape else field_name(name))
        return f"{{{', '.join(members + ['…'] * (len(fields) > len(names)))}}}"

    def _parts(self, schema: object) -> list[Json]:
        """The schema, with what it refers to and its alternatives."""
        parts = [as_object(schema)]
        for part in parts:
            others = [other for key in ("allOf", "anyOf", "oneOf") for other in as_list(part.get(key))]
            more = [each for each in (self._references.target(part), *others) if isinstance(each, dict)]
            parts += more[: _MOST_PARTS - len(parts)]
        return parts

    def _spend(self, characters: int) -> None:
        self._room -= characters
        if self._room < 0:
            raise OverflowError
