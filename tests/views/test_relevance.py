import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_guard.views.relevance import Query, rank


def test_texts_that_hold_no_word_are_left_out():
    assert rank(["disk full", "all well", "the disk is slow"], "disk") == [0, 2]


def test_a_rare_word_outweighs_a_common_one():
    assert rank([*["error in parser"] * 20, "timeout in parser"], "error timeout")[0] == 20


@pytest.mark.parametrize(
    ("words", "best", "near"),
    [
        ("disk full", "the disk full alarm", "full of disk"),
        ("1.2.0", "release 1.2.0", "release 11.2.0, after 1.2.0.1"),
        ("job-7", "started job-7 today", "started job-7-retry"),
        ("C++", "written in C++ by hand", "written in C"),
        ("cache", "the cache is warm", "it was cached"),
        ("retry limit", "maxRetryLimit", "limit"),
        ("what is the kernel", "kernel 6.1", "what is the matter with kernels"),
        ("软件包", "安装软件包的方法", "软件的历史"),
        ("如何安装软件包", "先安装软件包", "如何是好"),
    ],
)
def test_the_closer_match_comes_first(words, best, near):
    assert rank([near, "nothing", best], words) == [2, 0]


@pytest.mark.parametrize(
    ("words", "text"),
    [
        ("failures", "the build failed"),
        ("dependency", "bump dependencies"),
        ("CAFE", "un café noir"),
        ("größe", "GRÖSSE"),
        ("user_id", "userId"),
        ("userid", "userId"),
        ('"timeout",', "a timeout"),
        ("包", "软件包管理"),
        ("🔥", "on 🔥"),
        ("the", "the end"),
    ],
)
def test_another_form_of_a_word_matches(words, text):
    assert rank(["zzz", text], words) == [1]


def test_a_short_number_does_not_match_inside_a_longer_one():
    assert rank(["id 15380", "id 538"], "538") == [1]


@given(st.lists(st.text()), st.text())
def test_any_words_give_distinct_indexes(texts, words):
    ranked = rank(texts, words)
    assert len(set(ranked)) == len(ranked)
    assert set(ranked) <= set(range(len(texts)))


@pytest.mark.parametrize(
    ("words", "counted", "not_counted"),
    [
        ("the disk", "DISK_full", "disks"),
        ("1.2.0", "in 1.2.0.", "11.2.0, 0.1.2.0 and 1.2.0.1"),
        ("job-7", "(job-7)", "job 7, job-77"),
        ("C++", "c++17", "C"),
        ("软件包", "安装软件包的方法", "软件"),
        ("red fox", "a fox, red", "a red box"),
    ],
)
def test_a_count_takes_only_texts_that_have_every_word_as_typed(words, counted, not_counted):
    assert (Query(words).count([counted]), Query(words).count([not_counted])) == (1, 0)
