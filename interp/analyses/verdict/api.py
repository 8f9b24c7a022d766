"""`interp.explain`."""

from typing import Any

from interp.analyses.tools.observation import observe
from interp.analyses.verdict.measure import explain as diagnosis
from interp.analyses.verdict.measure.context import context, of_any_task
from interp.analyses.verdict.measure.text import explain_text
from interp.analyses.verdict.show import text as text_view
from interp.analyses.verdict.show import verdict as verdict_view
from interp.public.decorator import public
from interp.public.samples import Wanted, with_sample
from interp.public.sources import Source, as_subject
from interp.results.groups import analysed
from interp.results.parts import Parts
from interp.results.result import Result
from interp.subjects.ladder import Subject
from interp.subjects.networks.network import Network
from interp.task.text.task import TextTask


@public(
    "judging causes",
    Parts(
        sections=["verdict", "amount", "where"],
        tables=["causes", "tests", "groups"],
        figures=["causes", "amount", "where"],
    ),
)
def explain(
    source: Source,
    *,
    digits: int | None = None,
    problems: Wanted = None,
    calls: int | None = None,
    sums_below: int | None = None,
    batched: bool = False,
    evidence: bool = False,
    **reading: Any,
) -> Result:
    """What an adder computes instead of the sum, and when. Takes the same sources as `carry_breakdown`.

    Its sentences are few, unless `evidence` asks for all of them. Its JSON is the same either way.
    """
    asking = {"digits": digits, "calls": calls, "sums_below": sums_below, "batched": batched}

    def analyse(subject: Subject) -> Result:
        if isinstance(subject, Network) and isinstance(subject.task, TextTask):
            judged = explain_text(subject, subject.task, with_sample(subject, problems)[1])
            return text_view.show(judged, of_any_task(subject, judged.cause))
        verdict = diagnosis.explain(observe(*with_sample(subject, problems), share=diagnosis.SHARE_OF_CALLS))
        return verdict_view.show(verdict, context(verdict), evidence)

    return analysed(as_subject(source, asking, reading), analyse)
