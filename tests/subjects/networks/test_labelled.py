import pytest
import torch
from helpers import digit, schoolbook

import interp
from interp import InputError


def test_problems_come_with_their_tokens_and_schoolbook_labels(baseline):
    data = interp.problems(baseline, count=200)
    assert torch.equal(data.tokens, baseline.tokens(list(zip(data.table["a"], data.table["b"], strict=True))))
    for row in data.table.itertuples():
        assert (row.answer, row.depth) == schoolbook(row.a, row.b, 3)
        assert (row.carry_in_2, row.sum_1) == (row.a % 100 + row.b % 100 > 99, digit(row.a, 1) + digit(row.b, 1))
    said = baseline.model(data.tokens)[:, data.positions.queries[2]].argmax(-1)
    assert said.tolist() == data.table["answer_2"].tolist()


def test_they_may_be_of_one_depth_or_ones_own(baseline):
    assert set(interp.problems(baseline, depth=3, count=50).table["depth"]) == {3}
    assert interp.problems(baseline, [(999, 1), "5+5"]).table["travel_3"].tolist() == [3, 0]
    assert torch.equal(baseline.tokens((999, 1)), baseline.tokens("999+1"))
    for wrong in ({"depth": 4}, {"count": 0}, {"sums": []}, {"sums": "1+1", "depth": 1}, {"sums": "1234+1"}):
        with pytest.raises(InputError):
            interp.problems(baseline, **wrong)


def test_the_plain_call_of_generate_writes_the_answer(baseline):
    prompt = baseline.tokens("987+654")[:, :8]
    assert baseline.model.generate(prompt, do_sample=False)[0, 8:12].tolist() == [1, 4, 6, 1]
    assert baseline.model.generate(prompt, max_new_tokens=2).shape == (1, 10)
