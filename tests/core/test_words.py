import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_guard.core.words import words


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("list_open-orders.v2", "list open orders v2"),
        ("getUserByID", "get user by id"),
        ("HTTPServer s3Bucket", "http server s3 bucket"),
        ("URLs and IDs of EC2 on K8S", "urls and ids of ec2 on k8s"),
        ("Größe des CAFÉS", "grosse des cafes"),
        ("créerÉtiquette", "creer etiquette"),
        ("Список ЗАКАЗОВ", "список заказов"),
        ("हिन्दी में खोजें।", "हिन्दी में खोजें"),
        ("주문 목록", "주문 목록"),
        ("查询订单", "查询 询订 订单"),
        ("用ＡＰＩ検索", "用 api 検索"),
        ("half\ud800way", "half way"),
        (" -_ ", ""),
    ],
)
def test_text_is_split_into_words_in_any_script(text, expected):
    assert words(text) == expected.split()


@given(st.text(st.characters(codec="ascii")))
def test_a_word_in_another_script_does_not_change_the_words_before_it(text):
    assert words(f"{text} да") == [*words(text), "да"]
