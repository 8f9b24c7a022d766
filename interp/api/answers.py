"""A model's answers and accuracy. Apart from the other analyses, so that `train` need not load those."""

from interp.analysis.behaviour import accuracy
from interp.api.arguments import TypedSums
from interp.api.public import public
from interp.api.sources import Model, as_adder, listed
from interp.views import accuracy as accuracy_view
from interp.views.result import Result


@public()
def predict(run: Model, problems: TypedSums) -> Result:
    """Free-running and teacher-forced answers to problems such as "999+1"."""
    adder = as_adder(run)
    return accuracy_view.show_attempts(adder, accuracy.predict(adder, listed(problems)))


@public("scoring")
def evaluate(run: Model, *, problems: int | None = None, exhaustive: bool = False) -> Result:
    """Exact match, free-running and teacher-forced, on held-out problems or on all of them."""
    adder = as_adder(run)
    return accuracy_view.show(adder, accuracy.evaluate(adder, problems, exhaustive))
