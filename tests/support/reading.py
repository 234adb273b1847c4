"""Asking about a text as `read_result` would, without a process for each query."""

import json
from functools import cache

from mcp_guard.core.model import META_KEY, texts_of
from mcp_guard.query.job import Job


def ask(subject, as_json=False, **selector):
    """The answer to one selector. A subject that is not a text is written as one line of JSON."""
    [(name, query)] = selector.items()
    return Job(subject if isinstance(subject, str) else json.dumps(subject), name, query, as_json).run()


def text_of(reply):
    return "\n".join(texts_of(reply))


def next_cursor(reply):
    return reply.get("_meta", {}).get(META_KEY, {}).get("next_cursor")


def true_tokens(text):
    return len(_encoding().encode(text.encode(errors="replace").decode(), disallowed_special=()))


def orders(count):
    cities = ("Accra", "Bern", "Cusco")
    return [
        {"id": n, "buyer": {"name": f"buyer-{n}", "city": cities[n % 3]}, "total": n * 31 % 997} for n in range(count)
    ]


@cache
def _encoding():
    import bpe_openai

    return bpe_openai.get_encoding("o200k_base")
