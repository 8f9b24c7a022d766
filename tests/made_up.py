"""Made-up measurements for property tests of sentences, and reading what is then said."""

import re

import pandas as pd
from hypothesis import strategies as st

from interp.stats import Share

RATES = st.sampled_from([0, 0.02, 0.1, 0.45, 0.5, 0.55, 0.9, 1])
SHARES = st.builds(lambda rate, total: Share(round(rate * total), total), RATES, st.sampled_from([4, 40, 1000]))


def some(strategy, count):
    """All alike, or each by itself."""
    return strategy.map(lambda one: [one] * count) | st.lists(strategy, min_size=count, max_size=count)


def with_shares(table, shares, name="accuracy"):
    return table.assign(**pd.DataFrame([share.row(name) for share in shares], index=table.index))


def said(result):
    return " ".join([*result.summary, *result.details])


def numbers(pattern, text):
    """The percentages in each match, which `pattern` marks with a %."""
    matches = re.finditer(pattern.replace("%", r"[<>]?([\d.]+)%"), text)
    return [[float(number) for number in match.groups()] for match in matches]
