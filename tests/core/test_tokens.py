import base64
import json
import string
from pathlib import Path
from random import Random

import bpe_openai
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_guard.core.tokens import ceiling, clip, estimate, fits
from support import texts

ENCODING = bpe_openai.get_encoding("o200k_base")


def true_count(text):
    return len(ENCODING.encode_ordinary(text))


def drawn(alphabet, count=6000):
    return "".join(Random(1).choices(alphabet, k=count))


def span(first, last):
    return [chr(code) for code in range(first, last)]


ORDINARY = {
    "english": "The parcel left the warehouse on Tuesday, but the driver could not find the address and took it back. "
    "We have written to the customer, who would like to collect it from the nearest shop instead.",
    "german": "Das Paket hat am Dienstag das Lager verlassen, aber der Fahrer konnte die Adresse nicht finden. "
    "Wir haben der Kundin geschrieben, die es lieber im nächsten Geschäft abholen möchte.",
    "russian": "Посылка покинула склад во вторник, но водитель не смог найти адрес и привёз её обратно. "
    "Мы написали покупателю, который хочет забрать её из ближайшего магазина.",
    "chinese": "包裹于星期二离开仓库，但是司机找不到地址，只好把它带了回来。"
    "我们已经给客户写信，他希望到最近的商店自己领取。",
    "japanese": "荷物は火曜日に倉庫を出ましたが、運転手は住所が見つからず持ち帰りました。"
    "お客様は近くの店で受け取りたいそうです。",
    "code": Path(json.decoder.__file__).read_text(),
    "json": json.dumps([{"id": n * 7919, "name": f"order {n}", "paid": n % 2 == 0} for n in range(200)]),
    "colours": "".join(f"\x1b[32minfo\x1b[0m \x1b[1mbuilt\x1b[0m target {n}\n" for n in range(200)),
    "table": texts.report(200),
    "log": texts.log(200),
    "hex": Random(1).randbytes(3000).hex(),
    "base64": base64.b64encode(Random(1).randbytes(3000)).decode(),
    "emoji": drawn(span(0x1F300, 0x1F650)),
}
HOSTILE = {
    "hex with emoji": drawn([*"0123456789abcdef", *span(0x1F600, 0x1F604)]),
    "rare Han": drawn(span(0x4E00, 0x9FFF)),
    "any character": drawn(span(0x80, 0xD000)),
    "beyond the first plane": drawn(span(0x20000, 0x21000)),
    "random Cyrillic": drawn(span(0x430, 0x450)),
    "made-up words": drawn([c + v for c in "bdfgklmnprstvz" for v in "aeiou"] + [" "] * 20),
    "a word a line": drawn([f"{ENCODING.decode([rank]).strip()}\n" for rank in range(20_000, 60_000, 10)]),
    "genes": drawn("acgt"),
    "punctuation": drawn(string.punctuation),
    "brackets": drawn('{}[]":,'),
    "controls": drawn(span(0, 32)),
    "white space": drawn(" \t\n"),
    "numbers": drawn(string.digits + " ,."),
    **{f"only {unit}": unit * 6000 for unit in ("&", "é", "ab", "1", "\\")},
}


@pytest.mark.parametrize("kind", ORDINARY)
def test_the_estimate_is_close_to_the_true_count(kind):
    most = 1.25 if kind in ("german", "russian") else 1.15  # the tables know fewer of these languages' words
    assert 0.85 <= estimate(ORDINARY[kind]) / true_count(ORDINARY[kind]) <= most


@pytest.mark.parametrize("kind", ORDINARY | HOSTILE)
def test_a_clipped_text_is_within_its_budget_by_the_true_count_and_uses_much_of_it(kind):
    text = (ORDINARY | HOSTILE)[kind] * 60
    for budget in (0, 1, 20, 200):
        assert true_count(clip(text, budget)) <= budget
    assert 1500 * (0.55 if kind in ORDINARY else 0.2) < true_count(clip(text, 1500)) <= 1500


def test_a_huge_text_is_sampled_all_over():
    english, blob = ORDINARY["english"], ORDINARY["hex"]
    expected = true_count(english) * 10_000 + true_count(blob) * 300
    assert estimate(english * 10_000 + blob * 300) == pytest.approx(expected, rel=0.1)


@given(st.text(), st.integers(0, 60))
def test_any_text_is_clipped_to_a_prefix_that_fits(text, budget):
    head = clip(text, budget)
    assert text.startswith(head)
    assert true_count(head) <= ceiling(head) <= budget
    assert (head == text) == fits(text, budget)


def test_lone_surrogates_and_nothing_at_all_are_counted():
    assert estimate("") == ceiling("") == 0
    assert 2 <= estimate("a\ud800") <= ceiling("a\ud800")
