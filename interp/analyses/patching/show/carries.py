"""Patching between twins that differ only in one carry."""

from dataclasses import replace

import pandas as pd

from interp.analyses.patching.measure.carries import CarryPatching
from interp.analyses.patching.show.patching import PairsInWords, patching_data, patching_section
from interp.results.glossary import with_terms
from interp.results.phrases import counted, percent
from interp.results.result import Result
from interp.results.section import Table
from interp.subjects.networks.network import Network
from interp.task.arithmetic.rules import DECIMAL
from interp.task.arithmetic.task import as_arithmetic
from interp.task.arithmetic.words import ArithmeticWords


def show_carry(network: Network, patched: CarryPatching) -> Result:
    words, patching = as_arithmetic(network.task).words, patched.patching
    pairs = PairsInWords(
        sentence=_twins_sentence(words, patched),
        traced=with_terms(f"the {words.carry_into(words.at(patching.place))}", places=[patching.place]),
        copied={
            "denoising": f"from a {words.problem} with the {words.carry} to its twin without it",
            "noising": f"from a {words.problem} without the {words.carry} to its twin with it",
        },
        headings={
            "denoising": f"Putting the {words.carry} in (denoising)",
            "noising": f"Taking the {words.carry} out (noising)",
        },
    )
    section, followed = patching_section(network, patching, pairs), {}
    details = [*section.details]
    if patched.routes:
        operands, forged = patched.routes
        followed = {"the operands": operands, "the forged previous digit": forged}
        details.append(
            f"Sometimes the digit that was just written gives the {words.carry} away. When we forge that digit, the "
            f"model follows the operands {percent(operands.value)} of the time, and the forgery "
            f"{percent(forged.value)}."
        )
    table = pd.DataFrame(
        {"answer_follows": name, "problems": share.total, **share.row("share")} for name, share in followed.items()
    )
    tables = {**section.tables, "routes": Table(f"Where the {words.carry} is taken from", table)}
    data = patching_data(network, patching) | {"travel": patched.travel, "routes": table}
    title = f"Patching the {words.carry} in {network.name}"
    return Result(title, [replace(section, details=details, tables=tables)], data, words)


def _twins_sentence(words: ArithmeticWords, patched: CarryPatching) -> str:
    column, base = patched.patching.place, words.arithmetic.base
    decider = words.at(column - patched.travel)
    if words.subtracts:
        whether = f"there is a borrow from {words.at(column)}"
        cause = f"The difference of the digits in {decider} is {base} less"
    else:
        whether, cause = f"a carry enters {words.at(column)}", f"The digits in {decider} sum to {base} more"
    opening = (
        f"We patch between {counted(patched.patching.pairs, 'pair')} of twin {words.problem}s, which differ only in "
        f"whether {whether}. {cause} in one twin than in the other."
    )
    if patched.travel == 1:
        return f"{opening} So all other digits of their answers are the same."
    passing = "equal digits" if words.subtracts else "9s" if words.arithmetic == DECIMAL else f"sums of {base - 1}"
    between = words.places(range(column - patched.travel + 1, column))
    return (
        f"{opening} The {words.carry} travels through {passing} in {between}, whose answer digits differ too and can "
        "give it away."
    )
