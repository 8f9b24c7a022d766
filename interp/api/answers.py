"""A model's answers and accuracy. Apart from the other analyses, so that `train` need not load those."""

from interp.analysis.behaviour import accuracy
from interp.api.arguments import TypedSums
from interp.api.public import public
from interp.api.samples import Wanted, with_sample
from interp.api.sources import Model, as_adder, as_network
from interp.errors import InputError, check_range
from interp.subjects.networks.labelled import LabelledProblems
from interp.task import sampling
from interp.training.settings import MAX_SEED
from interp.views import accuracy as accuracy_view
from interp.views.result import Result


@public()
def predict(run: Model, problems: TypedSums) -> Result:
    """Free-running and teacher-forced answers to problems such as "999+1"."""
    adder = as_adder(run)
    return accuracy_view.show_attempts(adder, accuracy.predict(adder, problems))


@public("scoring")
def evaluate(run: Model, *, problems: Wanted = None, exhaustive: bool = False) -> Result:
    """Exact match, free-running and teacher-forced, on held-out problems, on all of them, or on your own."""
    adder, sample = with_sample(as_adder(run), problems)
    return accuracy_view.show(adder, accuracy.evaluate(adder, sample, exhaustive))


@public()
def problems(
    run: Model, sums: TypedSums | None = None, *, count: int = 1000, depth: int | None = None, seed: int = 0
) -> LabelledProblems:
    """Problems as data: their teacher-forced `tokens`, a `table` of schoolbook labels, and `positions`.

    They are your own `sums`, or else up to `count` held-out ones, which are uniform or all of one carry `depth`.
    """
    network = as_network(run)
    check_range("The number of problems", count, 1, sampling.MAX_PROBLEMS)
    check_range("The seed", seed, 0, MAX_SEED)
    if sums is not None:
        if depth is not None or not sums:
            raise InputError("Give at least one sum, such as 999+1, or give a depth. Do not give both.")
        network = network.for_sums(sums)
        return LabelledProblems.of(network, network.parse(sums))
    if depth is None:
        return LabelledProblems.of(network, network.sample(count, seed))
    check_range("The carry depth", depth, 0, network.arithmetic.deepest_carry(network.digits))
    deep = sampling.of_depth(network.arithmetic, network.digits, depth, count, seed)
    if not len(deep := deep[network.layout.has_usual_shape(deep)]):
        raise InputError(f"The layout of {network.name} has no problem of depth {depth}. Give a lower depth.")
    return LabelledProblems.of(network, deep)
