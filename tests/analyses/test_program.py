"""A circuit's program runs, uses only what reaches each part, and is held to the model by interchange."""

import ast
import re
import runpy

import numpy as np
import pytest
from handmade import handmade_adder
from hypothesis import given
from hypothesis import strategies as st

import interp
from interp.analyses.circuit.measure import grammar
from interp.analyses.circuit.measure.circuit import find_circuit, trials
from interp.analyses.circuit.measure.grammar import If, Simple
from interp.analyses.circuit.measure.wiring import Interchange, Line
from interp.errors import InputError
from interp.task.variables import Variable

X, Y, Z, WANTED = (Variable(name, 0) for name in ("x", "y", "z", "wanted"))
DIGITS = dict(zip((X, Y, Z), np.random.default_rng(0).integers(10, size=(3, 4000)), strict=True))
TERMS = st.lists(st.tuples(st.sampled_from([1, -1]), st.sampled_from([X, Y, Z])), max_size=3, unique_by=lambda t: t[1])
SIMPLE = st.builds(
    lambda terms, operation: Simple(tuple(terms), *operation),
    TERMS.filter(len),
    st.sampled_from([("", 0, 0), ("", 0, -1), ("%", 10, 1), ("%", 10, -1), (">", 9, 0), (">", -1, 1), ("==", -9, 0)]),
)


def name(variable):
    return variable.name


@given(st.one_of(SIMPLE, st.builds(If, SIMPLE, SIMPLE, SIMPLE)))
def test_an_expressions_text_is_python_that_gives_its_values(expression):
    rows = [{name(variable): int(values[row]) for variable, values in DIGITS.items()} for row in range(200)]
    assert [eval(expression.text(name), row) for row in rows] == expression.values(DIGITS)[:200].tolist()


@pytest.mark.parametrize(
    "text", ["y", "x + y > 9", "(x + y + z) % 10", "(x - y) % 10", "x > z + 5", "x if z > 4 else y"]
)
def test_the_shortest_expression_is_found(text):
    rows = [{name(variable): int(values[row]) for variable, values in DIGITS.items()} for row in range(4000)]
    wanted = np.array([int(eval(text, row)) for row in rows])
    top = 10 if "5" in text else 9
    best = grammar.shortest(DIGITS | {WANTED: wanted}, [X, Y, Z], WANTED, top)[0]
    assert best.text(name) == text
    assert (best.values(DIGITS) == wanted).all()


def test_a_carry_over_three_columns_takes_two_ifs():
    a0, a1, a2, b0, b1, b2 = digits = [Variable(name, column) for name in "ab" for column in range(3)]
    known = dict(zip(digits, np.random.default_rng(0).integers(10, size=(6, 8000)), strict=True))
    for a, b, rows in ((a1, b1, slice(0, None, 2)), (a2, b2, slice(0, None, 3))):
        known[b][rows] = 9 - known[a][rows]
    total = sum(scale * (known[a] + known[b]) for scale, a, b in ((1, a0, b0), (10, a1, b1), (100, a2, b2)))
    best = grammar.shortest(known | {WANTED: (total > 999).astype(int)}, digits, WANTED, 9)[0]
    assert best.text(lambda each: f"{each.name}{each.place}").count(" if ") == 2


def test_what_nothing_short_fits_is_a_table_and_what_is_no_function_has_no_line():
    known = DIGITS | {WANTED: DIGITS[X] * DIGITS[Y] % 7}
    (table,) = grammar.shortest(known, [X, Y, Z], WANTED, 9)
    assert table.text(name) == "a table of x, y"
    assert (table.values(known) == known[WANTED]).all()
    assert grammar.shortest(known, [X, Z], WANTED, 9) == []


@pytest.fixture(scope="module")
def handmade():
    return interp.circuit(handmade_adder(), trace="58+47")


def test_the_handmade_adders_program_comes_out_exactly(handmade):
    assert [(line["component"], *line["tokens"], line["step"], line["note"]) for line in handmade.program] == [
        ("L0H0", "b1", "sum1 = a1 + b1", "from a1 and b1, by position"),
        ("L0MLP", "b1", "kind1 = 2 if sum1 > 9 else sum1 == 9", ""),
        ("L0H0", "b0", "sum0 = a0 + b0", "from a0 and b0, by position"),
        ("L0MLP", "b0", "carry1 = sum0 > 9", ""),
        ("L1H0", "=", "carry2 = carry1 + kind1 > 1", "from b1 and b0, by value"),
        ("L1MLP", "=", "s2 = carry2", ""),
        ("L0H0", "s2", "sum1 = a1 + b1", "from a1 and b1, by position"),
        ("L1H0", "s2", "fetch carry1", "from b0, by position"),
        ("L1MLP", "s2", "s1 = (carry1 + sum1) % 10", ""),
        ("L0H0", "s1", "sum0 = a0 + b0", "from a0 and b0, by position"),
        ("L1MLP", "s1", "s0 = sum0 % 10", ""),
    ]
    assert handmade.program_matches == 1
    assert all(part["interchange"] == 1 and part["pairs"] > 100 for part in handmade.parts)
    assert re.search("writes the tens at the token s., using a carry that it makes in L0MLP at b0", handmade.summary[0])
    assert handmade.summary[0].startswith("This is the model's program.")
    assert handmade.tables["trace"]["value"].tolist()[:5] == [
        *("sum1 = 9", "kind1 = 1", "sum0 = 15", "carry1 = 1", "carry2 = 1")
    ]


def test_another_right_adder_fails_the_interchange_test():
    """This one makes the tens' carry from the digits, past the MLP that the model makes it in."""
    network = handmade_adder()
    program = find_circuit(network, thorough=False).program
    fetched = next(line for line in program.lines if line.is_a_copy and line.node.reads)
    sum0 = next(line for line in program.lines if line.variable == Variable("sum", 0))
    around = Line(fetched.node, fetched.variable, Simple(((1, sum0.variable),), ">", 9), {sum0.variable: sum0.node})
    test = Interchange(trials(network)[1], program.parts)
    assert test.agrees(test.run(program.lines)).all()
    assert not test.agrees(test.run([around if line is fetched else line for line in program.lines])).all()


@pytest.mark.parametrize(
    ("key", "kind"), [("a", "reads a carry off"), ("g", "looks ahead from ="), ("base-16", ""), ("subtracter", "")]
)
def test_a_saved_program_imports_nothing_and_gives_the_models_answers(cli, stored_run, monkeypatch, key, kind):
    monkeypatch.setattr("interp.analyses.circuit.api.every_carry", lambda *_: ())
    run = stored_run(key)
    found = cli("circuit", run.path, "--out", "program.py", "--json").json
    answer, problems = runpy.run_path("program.py")["answer"], run.sample(300, seed=9)
    assert not [node for node in ast.walk(ast.parse(found["source"])) if isinstance(node, ast.Import | ast.ImportFrom)]
    said = [row["free_running"] for row in interp.predict(run, problems.texts()).predictions]
    assert sum(answer(text) == own for text, own in zip(problems.texts(), said, strict=True)) >= 297
    assert kind in found["algorithm"]

    held = {}
    for part in found["parts"]:  # They are in the order that they are computed.
        reaching = {*part["reads"], part["token"]}
        assert set(part["inputs"]) <= reaching.union(*(held.get(token, ()) for token in reaching))
        held.setdefault(part["token"], set()).update(part["computes"])
    is_its_own = any(sentence.startswith("This is the model's program") for sentence in found["summary"])
    shown = {(line["component"], *line["tokens"]) for line in found["program"]}
    scores = [part["interchange"] for part in found["parts"] if (part["component"], part["token"]) in shown]
    assert is_its_own == (min(scores) >= 0.95)


def test_a_model_with_a_step_that_was_not_found_gets_no_program(one_layer_highest_first, tmp_path, monkeypatch):
    monkeypatch.setattr("interp.analyses.circuit.api.every_carry", lambda *_: ())
    for model in (one_layer_highest_first, one_layer_highest_first.untrained()):
        result = interp.circuit(model)
        assert (result.program, result.program_matches) == ([], None)
        with pytest.raises(InputError, match="There is no (program|circuit)"):
            interp.save(result, tmp_path / "program.py")
    assert not list(tmp_path.iterdir())


def test_the_diagram_labels_only_what_the_program_uses_and_no_part_is_over_explained(baseline, monkeypatch):
    monkeypatch.setattr("interp.analyses.circuit.api.every_carry", lambda *_: ())
    result = interp.circuit(baseline)
    marks = [trace for trace in result.figure("circuit").data if trace.text]
    labelled = {word for trace in marks for label in trace.text for word in label.replace("<br>", " ").split()}
    in_lines = {word for line in result.program for word in re.findall(r"\w+", line["step"])}
    assert {"sum0", "s3"} <= labelled <= in_lines
    assert {name for part in result.parts if not part["minor"] for name in part["computes"]} - in_lines
    assert max(part["explained"] for part in result.parts) <= 1


def test_the_lines_appear_through_training(baseline):
    result = interp.timeline(baseline, program=True)
    steps = [row["appears_at"] for row in result.program if row["interchange"] >= 0.5]
    assert len(steps) > 5
    assert 0 < min(steps) < max(steps) <= baseline.step
    assert result.figure("program").data
