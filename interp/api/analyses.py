"""The analyses, for a run, its folder, and where it makes sense a file, a DataFrame or a function."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeAlias, cast

import pandas as pd

from interp.analysis import accuracy, attention, breakdown, directions, learning, lesions, pairs, patching, probes
from interp.analysis import attribution as logits
from interp.analysis import influence as influences
from interp.analysis.diagnosis import verdict
from interp.analysis.observation import observe
from interp.analysis.result import Result
from interp.api.models import Model, as_model
from interp.errors import InputError
from interp.model.transformer import Transformer
from interp.runs.run import Run
from interp.task.answers import Adder
from interp.task.functions import AddFunction, FunctionAdder
from interp.task.predictions import Predictions, read_predictions

Source: TypeAlias = Model | pd.DataFrame | AddFunction
_FUNCTION_DIGITS = 3


def _as_source(source: Source, digits: int | None, reading: dict[str, Any]) -> Adder | Predictions:
    reading = {option: value for option, value in reading.items() if value not in (None, False)}
    if digits is not None and not callable(source):
        raise InputError("Only a function is told how many digits to add. Leave out --digits.")
    if isinstance(source, str | Path) and not Path(source).exists():
        raise InputError(f"There is no run or predictions file at {source}. Check the path.")
    if isinstance(source, pd.DataFrame) or (isinstance(source, str | Path) and not Path(source).is_dir()):
        return read_predictions(source, **reading)
    if reading:
        raise InputError(f"--{next(iter(reading))} is for predictions files. Leave it out.")
    if callable(source) and not hasattr(source, "cfg"):  # A HookedTransformer is callable too.
        return FunctionAdder(source, _FUNCTION_DIGITS if digits is None else digits)
    return as_model(cast(Model, source))


def _listed(given: str | Sequence[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def predict(run: Model, problems: str | Sequence[str]) -> Result:
    """Free-running and teacher-forced answers to problems such as "999+1"."""
    return accuracy.predict(as_model(run), _listed(problems))


def evaluate(run: Model, *, problems: int | None = None, exhaustive: bool = False) -> Result:
    """Exact match, free-running and teacher-forced, on held-out problems or on all of them."""
    return accuracy.evaluate(as_model(run), problems, exhaustive)


def carry_breakdown(
    source: Source, *, digits: int | None = None, problems: int | None = None, exhaustive: bool = False, **reading: Any
) -> Result:
    """Accuracy by carry depth and by column, first errors by kind, and some real wrong sums.

    `source` is a run, a predictions file, a DataFrame, or `function(a, b)`, which is asked problems
    of `digits`. `reading` says how to read a file or DataFrame: `a`, `b`, `problem` and `prediction`
    name columns; `reversed`, `extract` and `decimal` say how the answers are written.
    """
    return breakdown.carry_breakdown(observe(_as_source(source, digits, reading), problems, exhaustive))


def explain(source: Source, *, digits: int | None = None, problems: int | None = None, **reading: Any) -> Result:
    """The causes of an adder's errors, ranked, with evidence. Takes the same sources as `carry_breakdown`."""
    return verdict.explain(observe(_as_source(source, digits, reading), problems))


def influence(source: Model | AddFunction, *, digits: int | None = None, problems: int | None = None) -> Result:
    """Which operand digits change which answer digits, for a run or a function."""
    adder = _as_source(source, digits, {})
    if isinstance(adder, Predictions):
        raise InputError("An influence map asks new problems, which a file cannot answer. Give a run or a function.")
    return influences.influence(adder, problems)


def attention_map(run: Model, problem: str | None = None, *, problems: int = attention.AVERAGE_OVER) -> Result:
    """Every head's attention on one problem, or averaged over many, with alignment and future mass."""
    return attention.attention_map(as_model(run), problem, problems)


def probe(
    run: Model,
    *,
    features: str | Sequence[str] = probes.FEATURES,
    columns: Sequence[int] | None = None,
    components: bool = False,
    problems: int = probes.PROBLEMS,
) -> Result:
    """Linear probes with controls at every residual point; with `components`, at heads and MLPs too."""
    return probes.probe(as_model(run), _listed(features), columns, components, problems)


def patch(run: Model, *, column: int | None = None, pairs: int = pairs.PAIRS) -> Result:
    """Activation patching between problems that differ only in whether a carry enters `column`."""
    return patching.patch(as_model(run), column, pairs)


def swap_direction(run: Model, *, column: int | None = None, pairs: int = pairs.PAIRS) -> Result:
    """Swap those problems along the carry probe's direction alone: is the feature used, or only readable?"""
    return directions.swap_direction(as_model(run), column, pairs)


def lesion(run: Model, parts: str | Sequence[str], *, mode: str = "zero") -> Transformer:
    """A copy of the model with parts replaced by `zero`, `mean` or `resample`. Every analysis accepts it.

    A part is a head (`L0H1`), an MLP (`L0MLP`), a layer (`L1`), `pos`, or attention edges: `future`,
    `column1`, `8to1,5`, or those of one layer or head, as `L0H1/column1`.
    """
    return lesions.lesion(as_model(run), _listed(parts), mode)


def lesion_scan(run: Model, *, retrained: Sequence[Model] = ()) -> Result:
    """Accuracy without each head, each MLP and the position embeddings, beside `retrained` runs."""
    return lesions.lesion_scan(as_model(run), [as_model(other) for other in retrained])


def logit_lens(run: Model, *, problems: int = logits.PROBLEMS) -> Result:
    """How often each digit would be right if the model stopped at each residual point."""
    return logits.logit_lens(as_model(run), problems)


def attribution(run: Model, *, problems: int = logits.PROBLEMS) -> Result:
    """What each embedding, head and MLP adds directly to the right digit's logit."""
    return logits.attribution(as_model(run), problems)


def timeline(run: Model) -> Result:
    """Loss, accuracy by column and alignment through training."""
    model = as_model(run)
    if not isinstance(model, Run):
        raise InputError(f"{model.name} has no training history. Give a run made by `interp train`, without lesions.")
    return learning.timeline(model)
