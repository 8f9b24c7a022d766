"""Whether a claim holds, and the figures that say so."""

from collections.abc import Iterator

import pandas as pd

from interp.analyses.claim.measure import Claim
from interp.analyses.tools.lookup import Variables
from interp.results.glossary import labels, with_terms
from interp.results.phrases import counted, percent, share_of
from interp.results.result import Result
from interp.results.section import Section, Table
from interp.subjects.networks.network import Network
from interp.task.terms import Term
from interp.task.words import joined


def show(network: Network, name: str, claim: Claim) -> Result:
    scores, words, token = claim.scores, network.words, network.layout.positions().roles[claim.node.position]
    part = f"{claim.node.site.label} at {token}"
    shares = {
        "the claim's table": scores.keeps,
        "the same, looked up for another problem": scores.control,
        "the best rival's table": claim.rival_keeps,
        "the claim's, where the two differ most": scores.hardest,
        "the rival's, where the two differ most": scores.rival_on_hardest,
    }
    rows = pd.DataFrame({"stand_in": key, "problems": each.total, **each.row("keeps")} for key, each in shares.items())
    method = (
        f"The table holds the part's mean output for each of the claim's {counted(claim.values, 'value')}. It is "
        "scored on fresh problems, teacher-forced. A claim that holds says what the answers need from the part, "
        "which may hold more."
    )
    details: list[str] = [with_terms(method, Term.TEACHER_FORCED)]
    if scores.interchange.total:
        details.append(
            "Where the table, looked up for another problem, changes the answer, that problem's real output gives the "
            f"same new answer on {share_of(scores.interchange)} pairs."
        )
    data = {
        "outcome": scores.outcome,
        "component": claim.node.site.label,
        "token": token,
        "problems": scores.keeps.total,
        "keeps": scores.keeps.value,
        "control": scores.control.value,
        "interchange": scores.interchange.value,
        "narrower": claim.narrower and joined(list(map(words.key, claim.narrower))),
        "rival": joined(list(map(words.key, claim.rival))) or None,
        "counterexample": claim.example and claim.example[0].texts()[0],
    }
    tables = {"stand_ins": Table("Answers that stay, with each table in the part's place", rows)}
    section = Section("claim", "Does it hold?", list(_sentences(network, part, name, claim)), details, tables)
    return Result(f"Does {part} of {network.name} compute {name}?", [section], data, words)


def _sentences(network: Network, part: str, name: str, claim: Claim) -> Iterator[str]:
    def named(variables: Variables) -> str:
        return labels(variables, network.words) or "a constant"

    scores = claim.scores
    keeps = f"With a table of {name} in place of {part}, the answer stays on {share_of(scores.keeps)} problems."
    keeps = with_terms(keeps, claim.node.site, Term.AT_A_TOKEN)
    control = f"Looked up for another problem, the same table keeps {percent(scores.control.value)}."
    if scores.outcome == "unused":
        yield with_terms("Unused.", keeps, control, "So the answers cannot tell this claim from any other.")
    elif scores.outcome == "holds":
        yield with_terms("Holds.", keeps, control)
        if claim.narrower:
            narrower = f"It says more than the answers need, since a table of {named(claim.narrower)} holds too."
            yield with_terms(narrower, claim.narrower)
    else:
        yield with_terms("Fails.", keeps, control)
        rival = f"The best rival is {named(claim.rival)}, which keeps {percent(claim.rival_keeps.value)}."
        if scores.loses_to_its_rival:
            rival = (
                f"The best rival is {named(claim.rival)}. On the {scores.hardest.total} problems where the two differ "
                f"most, it keeps {scores.rival_on_hardest.hits} answers, and the claim {scores.hardest.hits}."
            )
        yield with_terms(rival, claim.rival)
    if claim.example:
        problem, *tokens = claim.example
        place = int((tokens[0] != tokens[1])[0].int().argmax())
        example = f"For example, on {problem.texts()[0]} the table changes what it writes for"
        yield with_terms(example, f"{network.words.at(place)}.", places=[place])
