"""One table in every syntax that holds tables."""

import csv
import io
import json
from html import escape


def delimited(rows, separator):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(rows)
    return text.getvalue()


def markdown(rows):
    header, *body = ("| " + " | ".join(row) + " |" for row in rows)
    return "\n".join([header, "|---" * len(rows[0]) + "|", *body])


def aligned(rows):
    widths = [max(map(len, column)) + 2 for column in zip(*rows, strict=True)]
    return "\n".join("".join(map(str.ljust, row, widths)) for row in rows)


def html(rows):
    header, *body = ("".join(f"<td>{escape(cell)}</td>" for cell in row) for row in rows)
    lines = "\n".join(f"<tr>{row}</tr>" for row in [header.replace("td>", "th>"), *body])
    return f"<html><body><h1>Report</h1><table>\n{lines}\n</table></body></html>"


def records(rows):
    return [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]


def xml(rows):
    items = ("".join(f"<{name}>{escape(cell)}</{name}>" for name, cell in row.items()) for row in records(rows))
    return "<all>" + "\n".join(f"<one>{item}</one>" for item in items) + "</all>"


def yaml(rows):
    items = ("\n  ".join(f"{name}: {json.dumps(cell)}" for name, cell in row.items()) for row in records(rows))
    return "".join(f"- {item}\n" for item in items)


WRITERS = {
    "commas": lambda rows: delimited(rows, ","),
    "semicolons": lambda rows: delimited(rows, ";"),
    "tabs": lambda rows: delimited(rows, "\t"),
    "Markdown": markdown,
    "aligned": aligned,
    "HTML": html,
    "XML": xml,
    "YAML": yaml,
    "JSON": lambda rows: json.dumps({"items": records(rows)}),
    "JSON arrays": lambda rows: json.dumps({"columns": rows[0], "values": rows[1:]}),
    "Python": lambda rows: str(records(rows)),
}


def column(name, cells, syntax="commas"):
    """A table with these cells beside a ref and a shop."""
    return WRITERS[syntax]([["ref", "shop", name], *([f"A-{n}", "Kelp", cell] for n, cell in enumerate(cells))])
