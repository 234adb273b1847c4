import pytest

from mcp_guard.core.model import texts_of
from mcp_guard.tuning.samples import SAMPLES


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.tool.ref)
def test_a_sample_is_the_same_each_time_and_answers_its_questions(sample):
    [text] = texts_of(sample.make())

    assert texts_of(sample.make()) == [text]
    assert sample.questions
    assert [fact for question in sample.questions for fact in question.evidence if fact not in text] == []
