import torch
from helpers import jittered, specs
from hypothesis import given, settings
from hypothesis import strategies as st

from interp.model import hooked
from interp.model.weights import parameters, unflatten
from interp.subjects.networks.edited import EditedNetwork
from interp.subjects.networks.edits import Paste
from interp.subjects.networks.models import LiveNetwork, SpecNetwork
from interp.subjects.networks.plain import PlainAdapter
from interp.subjects.networks.sites import Kind, Site
from interp.task import sampling
from interp.task.arithmetic import DECIMAL
from interp.task.spec import TaskSpec

LAYOUT = TaskSpec(digits=2).layout
ONCE = (Kind.TOKEN_EMBEDDING, Kind.POSITION_EMBEDDING, Kind.INPUT, Kind.FINAL_SCALE)


@settings(max_examples=120)
@given(specs(), st.booleans(), st.data())
def test_every_site_reads_and_edits_as_in_the_hooked_transformer(spec, unmasked, data):
    listed = parameters(spec, LAYOUT)
    plain = SpecNetwork("plain", LAYOUT, spec, unflatten(listed, jittered(listed, 1)[0]), "auto")
    reference = LiveNetwork("reference", LAYOUT, hooked.with_weights(hooked.model_of(spec, LAYOUT), plain.weights))
    assert isinstance(plain.adapter, PlainAdapter)
    torch.testing.assert_close(vars(plain.adapter.readout()), vars(reference.adapter.readout()), atol=1e-5, rtol=0)

    anatomy = plain.anatomy
    sites = [Site(kind) for kind in ONCE if kind in anatomy.kinds]
    sites += anatomy.in_each_layer(*(kind for kind in Kind if kind not in ONCE))
    base, donor = (plain.encode(sampling.uniform(DECIMAL, 2, 6, seed)) for seed in (0, 1))
    edited = data.draw(st.sampled_from(sites))

    def traced(network):
        network = EditedNetwork("", network, unmasked=unmasked)
        trace = network.run(base, read=sites, edits=[Paste(edited, network.read(donor, [edited])[edited], at=[1, 5])])
        return trace.logits, {site.label + site.kind.name: values for site, values in trace.activations.items()}

    torch.testing.assert_close(traced(plain), traced(reference), atol=1e-4, rtol=1e-4)
