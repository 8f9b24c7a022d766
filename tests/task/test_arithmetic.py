"""Everything in `task/` is held to Python's own integers, in other bases and in subtraction too."""

import operator

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from interp.task import sampling
from interp.task.answers import Answers
from interp.task.arithmetic import counterfactuals, drawing
from interp.task.arithmetic.drawing import unusual_problems
from interp.task.arithmetic.marking import mark
from interp.task.arithmetic.rules import Arithmetic
from interp.task.arithmetic.sums import Sums
from interp.task.arithmetic.task import ArithmeticTask

ARITHMETICS = [Arithmetic(7), Arithmetic(10, "subtract"), Arithmetic(7, "subtract"), Arithmetic(2), Arithmetic(113)]
each_arithmetic = pytest.mark.parametrize("arithmetic", ARITHMETICS, ids=str)


def result(arithmetic, a, b):
    return (operator.add if arithmetic.operation == "add" else operator.sub)(a, b)


def carries_into(arithmetic, a, b, column):
    """A carry enters a column just when the columns beneath it overflow; a borrow, when they go below zero."""
    unit = arithmetic.base**column
    return not 0 <= result(arithmetic, a % unit, b % unit) < unit


def depth(arithmetic, a, b, digits):
    """A carry travels as far as changing the column where it starts can be felt."""
    base, longest, travel = arithmetic.base, 0, 0
    for column in range(digits):
        starts = carries_into(arithmetic, a // base**column, b // base**column, 1)
        travel = 1 if starts else travel + 1 if carries_into(arithmetic, a, b, column + 1) else 0
        longest = max(longest, travel)
    return longest


@st.composite
def single_problems(draw):
    arithmetic, digits = draw(st.sampled_from(ARITHMETICS)), draw(st.integers(1, 20))
    digit = st.sampled_from([0, arithmetic.base - 1]) | st.integers(0, arithmetic.base - 1)
    a, b = (arithmetic.number(draw(st.lists(digit, min_size=digits, max_size=digits))) for _ in "ab")
    return Sums.of([(a, b)], digits, arithmetic).in_order()


@given(single_problems())
def test_answers_carries_and_depths_are_those_of_whole_numbers(problem):
    arithmetic, ((a, b),) = problem.arithmetic, problem.numbers()
    assert arithmetic.numbers(problem.answer) == [result(arithmetic, a, b)]
    assert arithmetic.number(arithmetic.spelled(a)[::-1]) == a
    carries = [carries_into(arithmetic, a, b, column) for column in range(problem.digits + 1)]
    assert problem.values_of("carry_in")[0].tolist() == carries
    assert problem.values_of("carry_out")[0].tolist() == [*carries[1:], False]
    assert problem.depth.item() == depth(arithmetic, a, b, problem.digits)


@given(single_problems(), st.data())
def test_a_digit_with_the_opposite_carry_is_marked_as_a_carry_error(problem, data):
    arithmetic, ((a, b),) = problem.arithmetic, problem.numbers()
    column = data.draw(st.integers(1, problem.digits))
    unit, carried = arithmetic.base**column, carries_into(arithmetic, a, b, column)
    expected = result(arithmetic, a // unit, b // unit + (not carried)) % arithmetic.base
    said = problem.answer.clone()
    said[:, column] = arithmetic.moved(problem.values_of("sum")[:, column], int(not carried))
    assert said[0, column] == expected
    marks = mark(problem, Answers(said, torch.tensor([True])), None)
    assert marks.rows.loc[0, ["column", "kind"]].tolist() == [column, "dropped-carry" if carried else "spurious-carry"]
    assert marks.sums([0])[0].truth == result(arithmetic, a, b)


@pytest.mark.parametrize("arithmetic", ARITHMETICS[:4], ids=str)
def test_counts_of_problems_and_of_depths_are_exact(arithmetic):
    numbers = range(arithmetic.base**2)
    pairs = [(a, b) for a in numbers for b in numbers if result(arithmetic, a, b) >= 0]
    assert sorted(Sums.join(list(ArithmeticTask(arithmetic, 2).every_problem())).numbers()) == pairs
    assert arithmetic.count_problems(2) == len(pairs)
    depths = [depth(arithmetic, a, b, 2) for a, b in pairs]
    assert max(depths) == arithmetic.deepest_carry(2)
    assert [drawing.count_of_depth(arithmetic, 2, deep) for deep in range(3)] == [depths.count(d) for d in range(3)]


@each_arithmetic
def test_sampled_problems_have_answers_and_the_depth_that_was_asked_for(arithmetic):
    for deep in range(arithmetic.deepest_carry(8) + 1):
        for a, b in drawing.of_depth(arithmetic, 8, deep, 5).numbers():
            assert result(arithmetic, a, b) >= 0
            assert depth(arithmetic, a, b, 8) == deep
    for problems in (sampling.uniform(ArithmeticTask(arithmetic, 8), 50), unusual_problems(arithmetic, 8, 50, seed=0)):
        assert len(problems) == 50
        assert all(result(arithmetic, a, b) >= 0 for a, b in problems.numbers())


@each_arithmetic
def test_twins_differ_in_one_carry_and_one_answer_digit(arithmetic):
    pairs = counterfactuals.minimal_pairs(arithmetic, 8, 3, 30)
    assert len(pairs) == 30
    for carried, plain in zip(pairs.carry.numbers(), pairs.plain.numbers(), strict=True):
        assert carries_into(arithmetic, *carried, 3)
        assert not carries_into(arithmetic, *plain, 3)
        assert abs(result(arithmetic, *carried) - result(arithmetic, *plain)) == arithmetic.base**3
    assert (pairs.carry.answer != pairs.plain.answer).sum(0).tolist() == [0, 0, 0, 30, 0, 0, 0, 0, 0]
