import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_guard.core import jsontext
from mcp_guard.core.model import Tool
from mcp_guard.search.signature import abridged_signature, short_line, signature
from support.toolbox import tool

TEXT = {"type": "string"}


def taking(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def test_a_signature_has_all_that_a_call_needs():
    schema = taking(
        ["shop"],
        shop=TEXT,
        state={"enum": ["open", "shipped"], "default": "open"},
        since={"type": "string", "format": "date", "description": "The oldest\n order", "examples": ["2024-01-31"]},
        sort=taking(["by"], by={"type": "string", "description": "A field", "deprecated": True}),
    )
    orders = tool("shop.list_orders", "List orders.\n\n    Newest first.", schema, annotations={"readOnlyHint": True})

    assert signature(orders).split("\n") == [
        'shop.list_orders(shop: string, state?: "open"|"shipped" = "open", since?: string(date), sort?: {by: string})'
        " read-only",
        "  List orders.",
        "  Newest first.",
        '  since: The oldest order E.g. "2024-01-31"',
        "  sort.by: A field Deprecated.",
    ]
    assert abridged_signature(orders) == signature(orders)
    assert short_line(orders) == "shop.list_orders(shop, …) List orders."
    assert short_line(orders, optional=True).startswith("shop.list_orders(shop, state?, ")


@pytest.mark.parametrize(
    ("schema", "written"),
    [
        ('{"type": ["string", "null"]}', "x?: string|null"),
        ('{"anyOf": [{"type": "string"}, {"type": "null"}], "default": null}', "x?: string"),
        ('{"type": "string", "nullable": true}', "x?: string|null"),
        ('{"type": "boolean", "default": false}', "x?: boolean = false"),
        ('{"type": "number", "minimum": 0, "maximum": 1.50, "default": 1.10}', "x?: number(0..1.50) = 1.10"),
        ('{"type": "integer", "exclusiveMinimum": 0, "maximum": 9007199254740991}', "x?: integer(>0)"),
        ('{"type": "string", "maxLength": 8, "pattern": "^a+$"}', "x?: string(..8 chars, /^a+$/)"),
        ('{"items": {"enum": [1, "b"]}, "minItems": 1}', 'x?: (1|"b")[](1.. items)'),
        ('{"type": "array", "prefixItems": [{"type": "number"}, {"const": "m"}]}', 'x?: [number, "m"]'),
        ('{"type": "object", "additionalProperties": {"type": "integer"}}', "x?: {[key]: integer}"),
        ('{"allOf": [{"required": ["a"]}, {"required": ["b c"]}]}', 'x?: {a} & {"b c"}'),
        ('{"type": "string", "not": {"const": "root"}}', 'x?: string(not "root")'),
        ('{"$ref": "#/nowhere"}', "x?"),
        ('{"$ref": "https://example.com/other.json"}', "x?"),
        ("true", "x?"),
        ("false", "x?: never"),
    ],
)
def test_each_kind_of_schema_has_its_notation(schema, written):
    assert signature(tool("a.b", schema=taking(x=jsontext.loads(schema)))) == f"a.b({written})"


@pytest.mark.parametrize(
    ("ref", "section"),
    [
        ("#/$defs/Hue", {"$defs": {"Hue": {"enum": ["teal"]}}}),
        ("#/definitions/Hue", {"definitions": {"Hue": {"enum": ["teal"]}}}),
        ("#/$defs/a~1b%20c/anyOf/0", {"$defs": {"a/b c": {"anyOf": [{"enum": ["teal"]}]}}}),
        ("#hue", {"$defs": {"Hue": {"$anchor": "hue", "enum": ["teal"]}}}),
    ],
)
def test_references_are_resolved(ref, section):
    assert signature(tool("a.b", schema=taking(hue={"$ref": ref}) | section)) == 'a.b(hue?: "teal")'


def test_a_type_that_refers_to_itself_is_named():
    node = taking(["label"], label=TEXT | {"description": "Shown"}, children={"items": {"$ref": "#/$defs/Node"}})
    schema = taking(tree={"$ref": "#/$defs/Node"}) | {"$defs": {"Node": node}}

    assert signature(tool("a.b", schema=schema)).split("\n") == [
        "a.b(tree?: Node)",
        "  type Node = {label: string, children?: Node[]}",
        "  Node.label: Shown",
    ]
    assert signature(tool("a.b", schema=taking(x={"$ref": "#"}))).endswith("type Arguments = {x?: Arguments}")


def test_a_schema_made_of_other_schemas_shows_their_parameters():
    schema = {
        "$ref": "#/$defs/Base",
        "allOf": [taking(["b"], b=TEXT)],
        "anyOf": [taking(["id"], id=TEXT), taking(["url"], url=TEXT)],
        "$defs": {"Base": taking(["a"], a=TEXT)},
    }

    assert signature(tool("a.b", schema=schema)).split("\n") == [
        "a.b(a: string, b: string)",
        "  The arguments also match: ({id: string}|{url: string})",
    ]


def test_types_that_double_at_each_level_stay_short():
    levels = {f"L{n}": taking(a={"$ref": f"#/$defs/L{n + 1}"}, b={"$ref": f"#/$defs/L{n + 1}"}) for n in range(60)}

    assert len(signature(tool("a.b", schema={"$ref": "#/$defs/L0", "$defs": levels}))) < 3000


def test_the_deepest_field_of_a_very_deep_schema_is_shown():
    schema = {"enum": ["bottom"]}
    for _ in range(500):
        schema = taking(down=schema)

    assert '"bottom"' in signature(tool("a.b", schema=schema))


def test_long_prose_is_abridged_but_parameters_and_enums_stay():
    fields = {f"p{n}": {"enum": [f"v{n}"], "description": "Words. " * 200} for n in range(20)}
    wordy = tool("a.b", "Story. " * 2000, taking(fields, **fields))

    abridged = abridged_signature(wordy)

    assert len(abridged) < 4200
    assert all(f'p{n}: "v{n}"' in abridged for n in range(20))
    assert abridged.endswith("the query a.b gives everything.")
    assert signature(wordy).count("Words.") == 4000


def test_a_huge_enum_is_left_out_only_with_the_way_to_see_it():
    zone = {"type": "string", "enum": [f"zone-{n}" for n in range(5000)]}
    huge = tool("a.b", schema=taking(["zone", "last"], zone=zone, last=TEXT))

    assert abridged_signature(huge) == "a.b(zone: string, last: string)\n  Abridged: the query a.b gives everything."
    assert '"zone-4999"' in signature(huge)


@pytest.mark.parametrize(
    ("description", "shown"),
    [
        ("\n  Get a page, e.g. the\n  home page. More.", "Get a page, e.g. the home page."),
        ("Get a page\n\nArgs: id", "Get a page"),
        ("获取页面。更多。", "获取页面。"),
        ("word " * 50, "word " * 15 + "word…"),
    ],
)
def test_a_short_line_has_the_first_sentence(description, shown):
    assert short_line(tool("a.b", description)) == f"a.b() {shown}"


KEYWORDS = re.findall(
    r"\S+",
    """type properties required items prefixItems enum const default anyOf oneOf allOf not if $ref $defs $anchor
    description examples minimum maxLength pattern format additionalProperties patternProperties dependentSchemas""",
)
LEAVES = st.sampled_from([None, True, 0, 1.5, "", "object", "array", "#", "#/$defs", "\nx.y(", "\u2028x.y(", "\ud800"])
JUNK = st.recursive(
    LEAVES, lambda part: st.lists(part, max_size=3) | st.dictionaries(st.sampled_from(KEYWORDS), part, max_size=5)
)


@given(JUNK, JUNK, JUNK)
def test_no_definition_breaks_a_signature_or_forges_a_match(schema, field, description):
    for odd in (schema, taking(x=field) | {"$defs": schema}):
        definition = Tool("a", {"name": "b", "description": description, "inputSchema": odd, "annotations": field})
        for write in (signature, abridged_signature, short_line):
            first, *rest = write(definition).encode().decode().split("\n")
            assert first.startswith("a.b(")
            assert all(line.startswith("  ") for line in rest)
