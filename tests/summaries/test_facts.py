import pytest

from mcp_guard.summaries.facts import facts


@pytest.mark.parametrize(
    "fact",
    [
        "/etc/app/config.yml",
        "src/main.py",
        "~/.ssh/config",
        "/home/josé/notes",
        "C:\\Users\\me\\a.txt",
        "setup.py",
        ".env",
        "https://example.com/a?b=1&c=2#top",
        "ops@example.com",
        "OPS-1234",
        "550e8400-e29b-41d4-a716-446655440000",
        "9f8e7d6",
        "max_connections",
        "getUserName",
        "v2.10.0-rc.1",
        "1,250,000",
        "-3.5",
        "250ms",
        "2026-03-01",
        "ENOENT",
        "ERR_TIMED_OUT",
        "--dry-run",
    ],
)
@pytest.mark.parametrize("sentence", ["It is {}.", "See (`{}`), then go on", '"{}": yes', "**{}**?", "请看{}。"])
def test_a_fact_is_found_whole_whatever_stands_around_it(fact, sentence):
    assert facts(sentence.format(fact)) == {fact}


def test_ordinary_words_are_not_facts():
    assert not facts("A well-known plan, e.g. this one, failed--badly...then it worked. NASA said so: _really_.")


def test_a_unit_may_be_written_out_but_not_changed():
    assert facts("a 30-second wait for 15% of them") == facts("15 percent waited 30 seconds")
    assert facts("Three of them") == facts("3 of them") != facts("four of them")
    assert facts("30ms") != facts("30s")
    assert facts("\u22125") == facts("-5") != facts("5")
