"""The table of causes. To add one, write its `propose` in a new file and list it here."""

from functools import partial

from interp.analysis.diagnosis.causes import (
    approximate,
    carry,
    future,
    malformed,
    miswritten,
    mixup,
    order,
    places,
    unlearned,
)
from interp.analysis.diagnosis.claim import Cause
from interp.subjects.ladder import Adder, Subject
from interp.subjects.networks.network import Network

# The order matters only where two claims predict the same errors equally well.
CAUSES = (
    Cause("future-leak", Network, future.propose),
    Cause("miswritten", Subject, miswritten.propose),
    Cause("approximate", Subject, approximate.propose),
    Cause("order-blind", Subject, order.propose),
    Cause("place-confusion", Adder, places.propose),
    Cause("column-mixup", Subject, mixup.propose),
    Cause("carry", Subject, carry.propose),
    Cause("unlearned-column", Subject, unlearned.propose),
    *(Cause(kind, Subject, partial(malformed.propose, kind)) for kind in malformed.KINDS),
)
# What a verdict can say. The last three are for errors that no cause claims, and for no errors.
VERDICTS = (*(cause.name for cause in CAUSES), "blind-spot", "unexplained", "none")
