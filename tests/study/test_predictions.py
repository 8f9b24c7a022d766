import pytest
from helpers import short_study

from interp.report.stories import evidence
from interp.study.definition import read_study
from interp.study.predictions import judge
from interp.task.words import Words


def run(cause, accuracy=0.2, also=()):
    return {"cause": cause, "also": also, "free_running": accuracy, "teacher_forced": accuracy}


def expectations(expect):
    return read_study(short_study(variant=[{"name": "it", "expect": expect}]))[0].cells[0].expect


@pytest.mark.parametrize(
    ("expect", "runs", "outcome"),
    [
        ({"cause": ["carry", "Blind-Spot"]}, [run("carry"), run("blind-spot")], "confirmed"),
        ({"cause": "order-blind"}, [run("place-confusion"), run("order-blind")], "partly"),
        ({"cause": "carry"}, [run("place-confusion", also=["carry"])] * 2, "partly"),
        ({"cause": "carry", "accuracy": [0.1, 0.3]}, [run("unlearned-column")] * 2, "partly"),
        ({"cause": "carry", "accuracy": [0.5, 0.9]}, [run("unlearned-column")] * 2, "refuted"),
        ({"cause": "carry"}, [run("carry"), run("none")], "inconclusive"),
        ({"cause": "carry"}, [run("none")], "inconclusive"),
        ({"cause": "carry"}, [run("unexplained")] * 2, "inconclusive"),
        ({"cause": "carry"}, [run("unexplained"), run("column-mixup")], "inconclusive"),
        ({"cause": "carry", "accuracy": [0.1, 0.3]}, [run("unexplained")] * 2, "inconclusive"),
        ({"cause": "carry", "accuracy": [0.1, 0.3]}, [run("unexplained"), run("column-mixup")], "partly"),
        ({"cause": "carry"}, [run("unexplained", also=["carry"])] * 2, "partly"),
        ({"cause": "unexplained"}, [run("unexplained")] * 2, "confirmed"),
        ({"cause": "none"}, [run("unexplained")] * 2, "refuted"),
        ({"cause": "none"}, [run("none", 1.0)] * 2, "confirmed"),
        ({"cause": "carry"}, [run("carry", 1.0)] * 2, "partly"),
        ({"cause": "carry"}, [run("carry", 0.9995), run("none", 1.0)], "refuted"),
        ({"cause": "carry"}, [run("unexplained", 1.0), run("none", 1.0)], "refuted"),
        ({"cause": "carry"}, [run("carry", 0.99), run("none", 1.0)], "inconclusive"),
        ({"cause": ["carry", "none"]}, [run("unexplained", 1.0), run("none", 1.0)], "inconclusive"),
        ({"cause": "carry", "accuracy": [0.99, 1.0]}, [run("carry", 1.0)] * 2, "confirmed"),
    ],
)
def test_a_prediction_is_judged_over_two_seeds(expect, runs, outcome):
    assert judge(expectations(expect)[0], runs, 2).outcome == outcome


def test_several_predictions_and_their_parts_are_each_judged_alone():
    first, second = expectations([{"cause": "carry", "accuracy": [0.1, 0.3]}, {"teacher_forced": [0.0, 0.5]}])
    runs = [run("unlearned-column")]
    assert [part.outcome for part in judge(first, runs, 1).parts] == ["confirmed", "refuted"]
    assert judge(second, runs, 1).outcome == "confirmed"


def test_an_unexplained_verdict_leaves_the_cause_open_but_not_the_accuracy():
    (expect,) = expectations({"cause": "carry", "accuracy": [0.5, 0.9]})
    judged = judge(expect, [run("unexplained")], 1)
    assert [part.outcome for part in judged.parts] == ["refuted", "inconclusive"]
    assert "neither confirms nor refutes" in evidence(judged, Words())


def test_the_textbook_preset_has_gelu_and_the_recipe_alone_does_not():
    assert {cell.spec.model.activation for cell in read_study("textbook")[0].cells} == {"gelu"}
    assert read_study(short_study(training={"recipe": "textbook"}))[0].cells[0].spec.model.activation == "relu"
