"""A typed sum is asked as the model was trained to see it, whatever is asked beside it."""

import pytest
import torch
from helpers import TINY

import interp
from interp import InputError

SMALL = {key: value for key, value in TINY.items() if key != "device"}
SUMS = ["77968+18532", "1+2", "12+34", "123+4", "0012+0034"]


@pytest.fixture
def several(trained):
    return trained("two-to-four", **SMALL | {"digits": 4}, min_digits=2, max_digits=5, positions="columns")


def test_a_sum_gets_the_same_answer_alone_and_beside_others(several):
    for model in (several, interp.lesion(several, "L0H0", mode="mean")):
        together = interp.predict(model, SUMS).predictions
        assert together == [interp.predict(model, text).predictions[0] for text in SUMS]
        assert [row["problem"] for row in together] == ["77968+18532", "01+02", "12+34", "123+004", "12+34"]


def test_a_model_of_one_length_has_shorter_sums_padded(trained):
    run = trained("two-and-longer", **SMALL, max_digits=5)
    assert interp.predict(run, SUMS[:2]).table["problem"].tolist() == ["77968+18532", "01+02"]


@pytest.mark.filterwarnings("ignore:Accuracy is near zero")
def test_every_way_of_typing_a_sum_agrees(several):
    tokens = several.tokens("12+34")
    assert tokens[0, :6].tolist() == [1, 2, 10, 3, 4, 11]
    assert "".join(interp.attention_map(several, "12+34").tokens) == "12+34=640"
    assert torch.equal(interp.import_model(several.model, layout=several.layout).tokens("12+34"), tokens)
    for model in (several, interp.lesion(several, "column1", mode="mean")):
        torch.testing.assert_close(model.logits(tokens), model.model(tokens), atol=1e-4, rtol=0)
    pair = {"base": "12+34", "donor": "18+34"}
    assert interp.patch(several, **pair).table.equals(interp.patch(several.at_length(2), **pair).table)


def test_a_length_that_is_asked_for_is_kept(several):
    assert interp.predict(interp.load_run(several.path, digits=4), "12+34").table["problem"][0] == "0012+0034"


def test_sums_of_different_lengths_do_not_share_one_input(several):
    with pytest.raises(InputError, match="one length at a time"):
        several.tokens("12+34", "123+4")
    with pytest.raises(InputError, match="one length at a time"):
        interp.patch(several, base="12+34", donor="123+4")
