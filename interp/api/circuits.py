"""Reading the algorithm out of a model."""

from interp.analysis.circuits import comparison
from interp.analysis.circuits.circuit import find_circuit
from interp.api.public import public
from interp.api.sources import Model, as_network
from interp.progress import OnProgress, quietly
from interp.views import circuit as circuit_view
from interp.views import comparison as comparison_view
from interp.views.result import Result


@public("finding the circuit")
def circuit(run: Model, *, progress: OnProgress | None = None) -> Result:
    """The few attention links and MLPs that keep a model's answers, and the program that they compute."""
    network = as_network(run)
    return circuit_view.show(network, find_circuit(network, progress or quietly))


@public("comparing")
def compare(first: Model, second: Model, *, progress: OnProgress | None = None) -> Result:
    """Two models side by side: the difference that matters most, then accuracy, alignment and each one's steps."""
    networks = as_network(first), as_network(second)
    return comparison_view.show(networks, comparison.compare(*networks, progress or quietly))
