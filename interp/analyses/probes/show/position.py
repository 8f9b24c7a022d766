"""Where position comes from."""

from typing import Any

from interp.analyses.probes.measure.probes import PositionSource
from interp.results.glossary import with_terms
from interp.results.phrases import percent
from interp.stats import Estimate
from interp.subjects.networks.sites import Kind, Site
from interp.task.terms import Term

_CONCLUSIONS = {
    "unexplained": "No source was found.",
    "causal-mask": "So position comes from the mask: each token sees only those before it.",
    "attention-scores": "So position comes from the attention scores, not only the mask.",
}


def sentence(position: PositionSource) -> str:
    site = position.best_site
    at_input = percent(position.with_mask[Site(Kind.INPUT)].value)
    masked, lifted = percent(position.with_mask[site].value), percent(position.mask_lifted[site].value)
    return with_terms(
        f"Its input has no position embeddings. There, a probe that sees only a {position.words.symbol}'s value "
        f"guesses its place {at_input} of the time. At {site.label} the probe gets {masked}, and with the causal mask "
        f"lifted it gets {lifted}. {_CONCLUSIONS[position.source]}",
        [Term.POSITION_EMBEDDINGS, Term.PROBE, site, Term.CAUSAL_MASK],
    )


def data(position: PositionSource) -> dict[str, Any]:
    def by_site(scores: dict[Site, Estimate]) -> dict[str, Any]:
        return {site.label: {**score.row("accuracy"), "problems": position.problems} for site, score in scores.items()}

    return {
        "source": position.source,
        "chance": position.chance,
        "with_mask": by_site(position.with_mask),
        "mask_lifted": by_site(position.mask_lifted),
    }
