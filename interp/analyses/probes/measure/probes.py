"""Linear probes, each beside the three controls that decide whether its score means anything."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, Literal

import pandas as pd
import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float, Int, Shaped
from torch import Tensor

from interp.analyses.tools import linear
from interp.analyses.tools.trial import stream_vectors
from interp.errors import InputError, check_range, shorten
from interp.progress import announce
from interp.stats import Estimate
from interp.subjects.networks.lesions import EditedNetwork
from interp.subjects.networks.network import Network
from interp.subjects.networks.sites import Kind, Site
from interp.task import sampling
from interp.task.encoded import Tokens
from interp.task.problems import Problems, Sample
from interp.task.variables import Variable
from interp.task.words import Words

CONTROLS = ("untrained", "tokens", "control")
CONTROL_HIGHS = {control: f"{control}_high" for control in CONTROLS}  # the upper end of each one's interval
POSITION = "position"  # the one feature that is no variable, since the token cannot tell it
USUAL_PROBLEMS, _LEAST_PROBLEMS, _POSITION_PROBLEMS = 4000, 100, 2000
_TRAIN_SHARE = 0.6  # of the problems. A probe is fitted on those, and scored on the rest.
_MOST_CLASSES = 40

Labels = Shaped[Tensor, "row"]  # Whole numbers are classes. Floats are amounts, which are read by regression.
Labeller = Callable[..., Hashable]
Vectors = dict[Site, Float[Tensor, "row d_model"]]
Row = dict[str, Any]


@dataclass(frozen=True)
class Target:
    """One feature's labels, to be read at the token that writes one place."""

    feature: str
    place: int | None
    labels: Labels
    control: Labels  # as many classes, but dealt out at random among the values that the inputs can have
    subsets: Mapping[str, Bool[Tensor, "row"]] = field(default_factory=dict)  # cases that are also scored apart


def scrambled(network: Network, problems: Problems, place: int, labels: Labels, seed: int) -> Labels:
    """These labels, dealt out at random among the values of a place's inputs, such as a column's pairs of digits."""
    symbols, inputs = len(network.layout.symbol_tokens), [each for each in network.task.inputs if each.place == place]
    combination = torch.zeros(len(problems), dtype=torch.long)
    for variable in inputs:
        combination = symbols * combination + variable.of(problems)
    order = torch.randperm(symbols ** len(inputs), generator=sampling.generator(seed))
    return labels[order % len(labels)][combination]


def variable_target(
    network: Network, problems: Problems, feature: str, place: int, variable: Variable, possible: Int[Tensor, "value"]
) -> Target:
    """`possible` has the variable's value for each combination of its inputs. Too many values make it an amount."""
    labels, possible = (values.long() - possible.min() for values in (variable.of(problems), possible))
    if possible.max() >= _MOST_CLASSES:
        labels, possible = labels / possible.max(), possible / possible.max()
    return Target(feature, place, labels, scrambled(network, problems, variable.place, possible, seed=variable.place))


def own_target(network: Network, problems: Problems, feature: str, place: int, labels: Labels) -> Target:
    nearest = min(place, max(variable.place for variable in network.task.inputs))  # that has inputs of its own
    return Target(feature, place, labels, scrambled(network, problems, nearest, labels, seed=nearest))


def own_labels(name: str, function: Labeller, problems: Problems) -> Labels:
    return classes_or_amounts(name, called_on(name, function, problems))


def called_on(name: str, function: Labeller, problems: Problems) -> list[Hashable]:
    """What a user's function gives for each problem."""
    given, (takes, arguments) = list[Hashable](), problems.as_arguments()
    for text, own in zip(problems.texts(), arguments, strict=True):
        try:
            value = function(*own)
            given.append(value.item() if hasattr(value, "item") else value)  # from NumPy or torch
            hash(given[-1])
        except Exception as error:
            raise InputError(
                f"The feature {name!r} raised {type(error).__name__} on {text}: {shorten(error, 200)}. It must take "
                f"{takes}, and return a number, or a class such as a bool or a word."
            ) from error
    return given


def classes_or_amounts(name: str, given: Sequence[Any]) -> Labels:
    """A researcher's feature is an amount if it gives floats, or more whole numbers than there can be classes."""
    classes = {value: index for index, value in enumerate(dict.fromkeys(given))}
    are_numbers, are_whole = (all(isinstance(value, kind) for value in given) for kind in (Real, Integral))
    if are_numbers and len(classes) > 1 and (not are_whole or len(classes) > _MOST_CLASSES):
        amounts = torch.tensor([float(value) for value in given], dtype=torch.float64)
        amounts = (amounts - amounts.mean()) / amounts.std()
        if not amounts.isfinite().all():
            raise InputError(f"The feature {name!r} gives a number that is not finite. Give each problem a finite one.")
        return amounts.float()
    if not 2 <= len(classes) <= _MOST_CLASSES:
        raise InputError(
            f"The feature {name!r} has {len(classes):,} values. A probe needs 2 to {_MOST_CLASSES} classes, or a "
            "number that varies."
        )
    return torch.tensor([classes[value] for value in given])


@dataclass(frozen=True, eq=False)
class Probing:
    fitted_on: int
    scored_on: int
    scores: pd.DataFrame  # by feature, place, cases and site
    regressions: pd.DataFrame  # the same for amounts, with R squared in place of accuracy
    embeddings: Float[Tensor, "symbol d_model"] | None
    token: str | None  # where all were read, if not at the tokens that write their places


def at_best_sites(scores: pd.DataFrame, place_key: str, measure: str = "accuracy") -> pd.DataFrame:
    """Each probe at its best site, and each control at its own. The best of several flatters, so all get that help."""
    probes = scores.groupby(["feature", place_key, "cases"], dropna=False, sort=False)
    best, controls = probes[measure].idxmax(), [*CONTROLS, *CONTROL_HIGHS.values()]
    return scores.loc[best].assign(**probes[controls].max().set_index(best.to_numpy()))


def problems_to_probe(network: Network, count: Sample) -> Problems:
    if count is not None:
        size = len(count) if isinstance(count, Problems) else count
        check_range("The number of problems", size, _LEAST_PROBLEMS, sampling.MAX_PROBLEMS)
    if isinstance(count, Problems):  # A list in order, or with repeats, would not split fairly into two parts.
        return sampling.without_repeats(count[torch.randperm(len(count), generator=sampling.generator(0))])
    return network.given_or_sample(count, USUAL_PROBLEMS)


def probe(
    network: Network,
    problems: Problems,
    sites: Sequence[Site],
    features: Sequence[str],
    targets: Sequence[Target],
    at: int | None = None,
) -> Probing:
    """Each target is read `at` one token, or else at that which writes its place. Tables follow the `features`."""
    place_key, train = network.words.place_key, int(_TRAIN_SHARE * len(problems))
    by_query = [
        (query, chosen)
        for place, query in enumerate(network.layout.positions(problems).queries)
        if (chosen := [target for target in targets if target.place == place])
    ]
    by_query = by_query if at is None else [(at, list(targets))] * bool(targets)
    rows = [row for scored in score_at(network, problems, sites, by_query, "probing") for row in scored]
    if POSITION in {*features} - {target.feature for target in targets} and at is None:
        rows += _score_position(network, problems, sites)
    rows.sort(key=lambda row: features.index(row["feature"]))

    def table(measure: str, *more: str) -> pd.DataFrame:
        names = ["feature", place_key, "cases", "site", "problems", measure, "low", "high"]
        names += [*CONTROLS, *CONTROL_HIGHS.values(), *more]
        return pd.DataFrame([row for row in rows if measure in row], columns=names)

    embeddings = network.adapter.token_embeddings() if network.layout.has_digit_tokens else None
    return Probing(
        fitted_on=train,
        scored_on=len(problems) - train,
        scores=table("accuracy", "chance").astype({place_key: "Int64"}),
        regressions=table("r_squared"),
        embeddings=None if embeddings is None else embeddings[network.layout.symbol_tokens],
        token=None if at is None else network.layout.positions().roles[at],
    )


def score_at(
    network: Network,
    problems: Problems,
    sites: Sequence[Site],
    by_position: Sequence[tuple[int, Sequence[Target]]],
    doing: str,
) -> Iterator[list[Row]]:
    """For each position in turn, the scores of the targets that are read there."""
    if not by_position:
        return
    encoded, positions = network.encode(problems), [position for position, _ in by_position]
    streams = [stream_vectors(model, encoded, sites, positions) for model in (network, network.untrained())]
    for index, (position, targets) in enumerate(by_position):
        announce(doing, index, len(positions))
        trained, untrained = ({site: vectors[:, index] for site, vectors in own.items()} for own in streams)
        visible = encoded.up_to(position) if network.causal else encoded
        yield list(_score(targets, trained, untrained, visible.tokens, network.words.place_key))


def _score_position(network: Network, problems: Problems, sites: Sequence[Site]) -> Iterator[Row]:
    """Each problem is read at one of its inputs. Random labels for that input's values would be read off its embedding
    every time, so here they are dealt out among the problems.
    """
    trained, labels = _position_sample(network, problems, sites)
    untrained, _ = _position_sample(network.untrained(), problems, sites)
    positions = network.layout.positions(problems)
    symbols, control = torch.zeros_like(labels), labels[torch.randperm(len(labels), generator=sampling.generator(0))]
    for label, position in enumerate(positions.inputs):
        variable, rows = positions.held_at(position)[0], labels == label
        symbols[rows] = variable.of(problems[rows]).long()
    target = Target(POSITION, None, labels, control)
    return _score([target], trained, untrained, symbols[:, None], network.words.place_key)


def _score(
    targets: Sequence[Target], trained: Vectors, untrained: Vectors, tokens: Tokens, place_key: str
) -> Iterator[Row]:
    train = int(_TRAIN_SHARE * len(tokens))
    real, random = [target.labels for target in targets], [target.control for target in targets]

    def guess(activations: Sequence[Tensor], wanted: Sequence[Labels]) -> list[Shaped[Tensor, "site test_row"]]:
        view = linear.Whitened.of(torch.stack(list(activations)), train)
        return [guesses.expand(len(trained), -1) for guesses in _guesses(view, [each[:train] for each in wanted])]

    by_model = guess([*trained.values()], real + random)
    by_untrained, by_tokens = guess([*untrained.values()], real), guess([_one_hot(tokens)], real)
    for number, target in enumerate(targets):
        labels = target.labels[train:]
        controls = {
            "untrained": (by_untrained[number], labels),
            "tokens": (by_tokens[number], labels),
            "control": (by_model[len(targets) + number], target.control[train:]),
        }
        is_amount = labels.is_floating_point()
        measure, score = ("r_squared", linear.r_squared) if is_amount else ("accuracy", linear.balanced_accuracy)
        for cases, chosen in {"all": torch.ones_like(target.labels, dtype=torch.bool), **target.subsets}.items():
            rows = chosen[train:]
            if (classes := len(labels[rows].unique())) < 2:
                continue
            for index, site in enumerate(trained):
                by_control = {
                    name: score(guesses[index, rows], truth[rows]) for name, (guesses, truth) in controls.items()
                }
                yield {
                    "feature": target.feature,
                    place_key: target.place,
                    "cases": cases,
                    "site": site,
                    "problems": int(rows.sum()),
                    **score(by_model[number][index, rows], labels[rows]).row(measure),
                    **{name: estimate.value for name, estimate in by_control.items()},
                    **{CONTROL_HIGHS[name]: estimate.high for name, estimate in by_control.items()},
                    "chance": 1 / classes,
                }


def _guesses(view: linear.Whitened, wanted: Sequence[Labels]) -> Iterator[Shaped[Tensor, "site test_row"]]:
    """Fits a probe to each set of labels, and gives its guesses for the rows that it has not seen."""
    classes = [labels for labels in wanted if not labels.is_floating_point()]
    fitted = iter(linear.fit_many(view.train, classes) if classes else [])
    for labels in wanted:
        yield linear.regress(view, labels) if labels.is_floating_point() else next(fitted).predict(view.test)


def _one_hot(tokens: Tokens) -> Float[Tensor, "problem indicator"]:
    indicators = F.one_hot(tokens.unique(return_inverse=True)[1]).flatten(1)
    return indicators[:, indicators.any(0)].float()


@dataclass(frozen=True)
class PositionSource:
    """How well a probe reads an input's position at each site."""

    words: Words
    problems: int
    chance: float
    with_mask: dict[Site, Estimate]
    mask_lifted: dict[Site, Estimate]

    @property
    def best_site(self) -> Site:
        return max(self.with_mask, key=lambda site: self.with_mask[site].value)

    @property
    def source(self) -> Literal["unexplained", "causal-mask", "attention-scores"]:
        masked, lifted = self.with_mask[self.best_site], self.mask_lifted[self.best_site]
        if masked.low <= self.chance:
            return "unexplained"
        return "causal-mask" if lifted.high < (self.chance + masked.value) / 2 else "attention-scores"


def embeds_position(network: Network) -> bool:
    """Whether one token, repeated, enters the model differently at different positions."""
    encoded, site = network.encode(network.sample(1)), Site(Kind.INPUT)
    repeated = encoded.with_tokens(torch.full_like(encoded.tokens, encoded.candidates[0]))
    entering = network.read(repeated, [site])[site]
    return not torch.allclose(entering, entering[:, :1])


def position_source(network: Network) -> PositionSource:
    """Probe for an input's position, then lift the causal mask and probe again.

    Without the mask, and with no other source, a transformer cannot tell two equal tokens apart.
    """
    problems = network.sample(_POSITION_PROBLEMS)
    with_mask, mask_lifted = (
        accuracy_by_site(*_position_sample(model, problems, network.anatomy.stream))
        for model in (network, EditedNetwork(network.name, network, unmasked=True))
    )
    scored_on = len(problems) - int(_TRAIN_SHARE * len(problems))
    return PositionSource(network.words, scored_on, 1 / len(network.task.inputs), with_mask, mask_lifted)


def _position_sample(network: Network, problems: Problems, sites: Sequence[Site]) -> tuple[Vectors, Labels]:
    """Activations at one input of each problem, and which input it is. The token cannot tell."""
    encoded = network.encode(problems)
    inputs = encoded.positions.inputs
    labels = torch.arange(len(problems)) % len(inputs)
    batches: dict[Site, list[Tensor]] = {site: [] for site in sites}
    for rows in network.batches(len(problems)):
        for site, vectors in stream_vectors(network, encoded[rows], sites, inputs).items():
            batches[site].append(vectors[torch.arange(len(vectors)), labels[rows]])
    return {site: torch.cat(parts) for site, parts in batches.items()}, labels


def accuracy_by_site(vectors: Vectors, labels: Labels) -> dict[Site, Estimate]:
    """A probe at each site, without the controls."""
    train = int(_TRAIN_SHARE * len(labels))
    view = linear.Whitened.of(torch.stack(list(vectors.values())), train)
    predicted = linear.fit(view.train, labels[:train]).predict(view.test)
    return {site: linear.balanced_accuracy(predicted[index], labels[train:]) for index, site in enumerate(vectors)}
