"""Problems that a file lists more than once. Asking a problem again is no new evidence about other problems."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from math import comb

# Problems that are drawn at random sometimes repeat. Those rows are fair draws, up to this many times the usual count.
_TIMES_CHANCE = 3


def once_each(
    rows: Sequence[int], problems: Sequence[tuple[str, str]], right: Sequence[bool], radix: int
) -> tuple[Sequence[int], list[str]]:
    """One row for each problem, and the sentences that say so."""
    rows_of = defaultdict(list)
    for row in rows:
        rows_of[problems[row]].append(row)
    listings = list(rows_of.values())
    fewest, most = min(map(len, listings)), max(map(len, listings))
    lengths = Counter((len(problems[row][0]), len(problems[row][1])) for row in rows)
    by_chance = sum(comb(count, 2) / radix ** (a + b) for (a, b), count in lengths.items())
    if fewest == 1 and len(rows) - len(listings) <= _TIMES_CHANCE * by_chance + 1:
        return rows, []

    # Where a problem's answers differ, taking the first would favour whatever the file lists first. So a right one
    # is taken whenever the count of right answers has fallen behind the problems' average.
    kept, behind, mixed = [], 0.0, 0
    for turn, listing in enumerate(listings):
        share = sum(right[row] for row in listing) / len(listing)
        mixed += 0 < share < 1
        take_a_right_one = share == 1 or (share > 0 and behind + share >= 0.5)
        behind += share - take_a_right_one
        choices = [row for row in listing if right[row] == take_a_right_one]
        kept.append(choices[turn % len(choices)])

    times = f"{most:,} times" if fewest == most else "more than once"
    which = "Every problem is" if fewest > 1 else "Some problems are"
    sentences = [f"{which} listed {times}. Each counts once, so {len(rows):,} answers count as {len(kept):,}."]
    if mixed:
        sentences.append(
            f"The answers to {mixed:,} of the problems are sometimes right and sometimes wrong. "
            "One answer to each was kept, chosen so that the accuracy is their average."
        )
    return sorted(kept), sentences
