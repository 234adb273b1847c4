import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_guard.config.policy import Redaction
from mcp_guard.core import jsontext
from mcp_guard.guards.secrets import mask
from support.guards import AWS_KEY, KEY_LINES, SECRETS

each_secret = pytest.mark.parametrize(("kind", "before", "secret", "after"), SECRETS, ids=[each[0] for each in SECRETS])


def own(*patterns):
    return Redaction(patterns=patterns).patterns


def all_escaped(text):
    return '"' + "".join(f"\\u{ord(character):04x}" for character in text) + '"'


@each_secret
@pytest.mark.parametrize("lead", ["", "KEY=", "línea\n", "\x1b[32m", "a%20", "\ud800"], ids=ascii)
def test_a_secret_is_replaced_and_nothing_around_it(kind, before, secret, after, lead):
    assert mask(f"{lead}{before}{secret}{after}\nnext") == f"{lead}{before}[REDACTED:{kind}]{after}\nnext"


@each_secret
@pytest.mark.parametrize("levels", [1, 2, 3])
@pytest.mark.parametrize("encode", [json.dumps, lambda text: json.dumps(text).replace("/", "\\/"), all_escaped])
def test_json_escapes_hide_no_secret(kind, before, secret, after, encode, levels):
    text = encode(f"one\n{before}{secret}{after}\n")
    for _ in range(levels - 1):
        text = json.dumps(text)

    text = mask(text)

    for _ in range(levels):
        text = json.loads(text)
    assert text == f"one\n{before}[REDACTED:{kind}]{after}\n"


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(f"{number:6}\t{line}" for number, line in enumerate(KEY_LINES, 98)),
        "\r\n".join(f"+# {line}" for line in KEY_LINES),
        " +\n".join(json.dumps(line + "\n") for line in KEY_LINES),
        "\n".join([KEY_LINES[0], "Proc-Type: 4,ENCRYPTED", "DEK-Info: AES-128-CBC,0A1B", "", *KEY_LINES[1:]]),
        "\n".join(KEY_LINES[:3]),
    ],
    ids=["numbered", "diff", "source", "encrypted", "truncated"],
)
def test_no_line_of_a_private_key_survives(text):
    assert [line for line in KEY_LINES if line in mask(text)] == []


def test_a_private_key_as_a_list_of_lines_stays_a_list():
    assert mask({"lines": KEY_LINES, "n": 5}) == {"lines": ["[REDACTED:private-key]"] * 5, "n": 5}


@pytest.mark.parametrize(
    "text",
    [
        "Use Bearer authentication, or a bearer token-based scheme",
        "Authorization: Bearer YOUR_ACCESS_TOKEN",
        "Authorization: Bearer ${TOKEN} or Bearer <token>",
        "postgres://app:${DB_PASSWORD}@db and https://x:***@host and amqp://%s:%s@broker",
        "http://localhost:3000?email=a@example.com and https://example.com:8443/@someone",
        "ssh://git@example.com:22/repo.git",
        "task-" + "a1b2" * 10 + " and sk-learn-is-a-library-for-machine-learning",
        f'if pem.startswith("{KEY_LINES[0]}") and pem.endswith("{KEY_LINES[-1]}"):',
        "-----BEGIN CERTIFICATE-----\n" + "Mi/E" * 16 + "\n-----END CERTIFICATE-----",
        "x" + AWS_KEY + "more",
    ],
    ids=range(10),
)
def test_what_only_looks_like_a_secret_is_left_alone(text):
    assert mask(text) == text


def test_masked_json_keeps_its_numbers_and_all_of_its_keys():
    text = f'{{"{AWS_KEY}":1.10,"{AWS_KEY[:-1]}7":1e400}}'

    assert jsontext.dumps(mask(jsontext.loads(text))) == '{"[REDACTED:aws]":1.10,"[REDACTED:aws]#2":1e400}'


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        (r"corp-\d+", "id corp-123.", "id #."),
        (r"pin=(?P<secret>\d+)", "pin=1234 ok", "pin=# ok"),
        (r"CORP\\\w+", "as CORP\\robert", "as #"),
        (r"CORP\\\w+", '["CORP\\\\robert"]', '["#"]'),
        (r"token=\S+", '{"a":"token=x","b":"kept"}', '{"a":"#","b":"kept"}'),
        (r"token=\S+", '{"a":"token=x"}\n{"b":"token=y\\nkept"}', '{"a":"#"}\n{"b":"#\\nkept"}'),
        (r"^pw .*$", '["pw x","a\\npw y\\nb","no pw z"]', '["#","a\\n#\\nb","no pw z"]'),
        (r"\d{16}", '{"card":4000123412341234,"n":1}', '{"card":"#","n":1}'),
        (r'"pin": *"(?P<secret>[^"]+)"', '{"pin": "12", "n": 1}', '{"pin": "#", "n": 1}'),
        ("clé-.", '["cl\\u00e9-\\ud83d\\ude00!"]', '["#!"]'),
    ],
)
def test_the_users_own_patterns(pattern, text, expected):
    assert mask(text, own(pattern)) == expected.replace("#", "[REDACTED:custom]")


def test_a_pattern_can_name_its_kind():
    assert mask("E123", own({"kind": "staff-id", "pattern": r"E\d+"})) == "[REDACTED:staff-id]"


pieces = st.sampled_from([*'"\\/nu0,:{ \n', "é", "😀", "k=", AWS_KEY, "a://b:c@d", *KEY_LINES])
texts = st.lists(pieces, max_size=8).map("".join)
values = st.recursive(
    texts | st.integers(), lambda inner: st.lists(inner) | st.dictionaries(texts, inner), max_leaves=8
)


@given(st.lists(values), st.sampled_from([r"k=\S+", r"\d", r'".+', r"\\.", r"(?s)k=.*", "n", r'[^"]"']), st.booleans())
def test_json_stays_valid_whatever_the_pattern(value, pattern, ascii_only):
    masked = mask(json.dumps([*value, f"\n{AWS_KEY}\n"], ensure_ascii=ascii_only), own(pattern))

    assert len(json.loads(masked)) == len(value) + 1
    assert f"\\n{AWS_KEY}\\n" not in masked


@pytest.mark.parametrize("piece", ["a", "\\", "eyJ", "a://b:", "Bearer ", KEY_LINES[0], "sk-", "\\u0041"])
def test_text_made_to_cause_backtracking_is_scanned_to_its_end(piece):
    text = piece * (300_000 // len(piece))

    assert mask(f"{text} ! {AWS_KEY}", own("(a+)+b$")).endswith(" ! [REDACTED:aws]")
