"""`interp.timeline`."""

from interp.analyses.timeline import carries, measure
from interp.analyses.timeline.program import appearing
from interp.analyses.timeline.show import show, show_together
from interp.analyses.timeline.show_program import with_program
from interp.errors import InputError
from interp.public.arguments import OneOrMore
from interp.public.decorator import public
from interp.public.sources import Model, as_network
from interp.results.parts import Parts
from interp.results.result import Result
from interp.subjects.ladder import Adder
from interp.subjects.networks.run import Run


@public(
    "reading snapshots",
    Parts(
        sections=["learning", "snapshots", "program"],
        tables=["history", "alignment", "progress", "runs", "waves", "program"],
        figures=["columns", "places", "accuracy", "loss", "alignment", "waves", "program"],
    ),
)
def timeline(run: OneOrMore[Model], *, program: bool = False) -> Result:
    """Loss, accuracy by column and alignment through training. A list of runs is drawn together.

    With `program`, each line of the final circuit's program is tested on each snapshot.
    """
    runs = [_with_a_history(as_network(each)) for each in run]
    if not runs:
        raise InputError("There is nothing to draw. Give at least one run.")
    if len(runs) > 1 and program:
        raise InputError("Each run has its own program. Give one run, or leave out --program.")
    if len(runs) > 1:
        return show_together(runs, [measure.timeline(each) for each in runs])
    result = show(runs[0], measure.timeline(runs[0]), carries.waves(runs[0], carries.final_waves(runs[0])))
    return with_program(result, runs[0], appearing(runs[0])) if program else result


def _with_a_history(model: Adder) -> Run:
    if not isinstance(model, Run):
        raise InputError(f"{model.name} has no training history. Give a run made by `interp train`, without lesions.")
    if model.edited:
        raise InputError(
            f"The model of {model.given_name} was edited, and the stored history is not the edited model's. "
            "Undo the edit, or give interp.load_run(run.path)."
        )
    return model
