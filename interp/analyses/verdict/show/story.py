"""How a verdict is told: the few sentences that follow its headline, or all of its evidence."""

from collections.abc import Iterator
from dataclasses import dataclass

from interp.analyses.probes.show import position
from interp.analyses.rescue import show as rescue
from interp.analyses.timeline.show import trend_sentence
from interp.analyses.verdict.measure.causes import Cause
from interp.analyses.verdict.measure.context import Context
from interp.analyses.verdict.measure.explain import NEARLY_ALWAYS, Account, Verdict
from interp.analyses.verdict.measure.formulas import Formula
from interp.analyses.verdict.measure.hypothesis import Experiment, Finding
from interp.analyses.verdict.measure.statements import MOST_IN_A_HEADLINE, statement
from interp.analyses.verdict.measure.whole_answer import WholeAnswer
from interp.analyses.verdict.show import causes, claims, evidence, faults, where
from interp.results import phrases
from interp.results.glossary import notation_explained, with_terms
from interp.results.phrases import percent, share_of
from interp.subjects.functions import FunctionAdder
from interp.task.arithmetic.marking import WorkedSum
from interp.task.terms import Term
from interp.task.words import joined, listing

_WORTH_A_SENTENCE = 0.1  # of the errors. Smaller causes wait for --evidence.
_MOST_WORDS = 178  # of a short verdict and its terms, which leaves room under 200 for its title and last line


@dataclass(frozen=True)
class Story:
    headline: str  # what it does instead
    gist: str  # the same, in few enough words that several seeds can be said to do the same
    wider_gist: str  # that of its cause, if its own is a special case of that
    claim: str  # how often it is right, and then the headline
    example: WorkedSum | None
    short: list[str]  # the best evidence, which follows the example
    evidence: list[str]  # all of it
    figures: tuple[str, ...]  # the names of those that show it best, the most telling first
    formulas: list[str]  # such as "m0 = (a1 + b0) mod 10", which other seeds may have too


def story(verdict: Verdict, context: Context) -> Story:
    words, accuracy, headline = verdict.data.words, verdict.seen.accuracy, claims.headline(verdict)
    score = f"In a test on {accuracy.total:,} {words.problem}s, this run gets {percent(accuracy.value)} right."
    named = f"The verdict is {causes.name(verdict.cause, words)}. Its accuracy is {phrases.with_interval(accuracy)}."
    return Story(
        headline,
        *claims.gists(verdict),
        claim=with_terms(score, *beyond_the_sample(verdict), headline),
        example=verdict.example[1] if verdict.example else None,
        short=[*claims.checksum_example(verdict), *_best_evidence(verdict, context)] if verdict.accounts else [],
        evidence=[named, *all_evidence(verdict, context), *where_it_goes_wrong(verdict, context)],
        figures=causes.CAUSES[Cause.NONE if accuracy.value >= NEARLY_ALWAYS else verdict.cause].figures,
        formulas=list(_formulas(verdict)),
    )


def _formulas(verdict: Verdict) -> Iterator[str]:
    for score in verdict.scores:
        match score.finding.fault, score.column:
            case WholeAnswer() as fault, _:
                yield f"it {faults.of_a_whole_answer(fault, verdict.data.words)}"
            case Formula() as fault, int(column):
                yield faults.as_an_equation(fault, column, verdict.data.digits)


def beyond_the_sample(verdict: Verdict) -> Iterator[str]:
    """Where its errors were found, if its uniform problems show none."""
    if not verdict.accounts or verdict.seen.marks.errors:
        return
    if census := verdict.census:
        yield f"When it is asked {claims.all_problems(census)}, it fails {len(census.failures):,}."
    else:
        yield "It fails some problems that were built to be hard."


def short(verdict: Verdict, context: Context, opening: list[str]) -> list[str]:
    """The opening, and then as much as fits of the rest, the most important first."""
    kept, closing = list(opening), list(verdict.seen.subject.hints)
    always = list(where.in_brief(context, verdict.told_columns, verdict.data.words))
    if context.rescue and context.rescue.agrees_with(verdict.cause) is False:
        always += _rescue(verdict, context)
    for sentence in dict.fromkeys(_by_importance(verdict, context)):
        printed = list(dict.fromkeys([*kept, sentence, *always, *closing]))
        terms = notation_explained(verdict.data.words, printed)
        if len(" ".join([*printed, *terms]).split()) <= _MOST_WORDS or sentence in always:
            kept.append(sentence)
    return kept + closing


def _tells_the_rule(verdict: Verdict) -> bool:
    """Figures about a rule mean nothing to a reader if the headline has left it out."""
    leading = verdict.accounts[0]
    main = leading.findings[0]
    return bool(main.hypothesis and not leading.amount and statement(verdict.data, main, MOST_IN_A_HEADLINE).when)


def _telling_experiments(verdict: Verdict) -> list[Experiment]:
    made = evidence.made(verdict.accounts[0].findings[0])
    told = [experiment for experiment in made if experiment.kind != "built" or _tells_the_rule(verdict)]
    telling = list(filter(evidence.is_telling, told))
    return [experiment for experiment in telling if experiment.supports] or telling


def _best_evidence(verdict: Verdict, context: Context) -> Iterator[str]:
    """For a model with errors: the one measurement that shows best what it does, where it does it, and how often."""
    leading, experiments = verdict.accounts[0], _telling_experiments(verdict)
    main, words = leading.findings[0], verdict.data.words
    if main.rival:
        yield evidence.near_tie(main.rival, words)
    prediction = evidence.prediction_sentence(verdict, main, _tells_the_rule(verdict))
    if leading.amount:
        yield evidence.amount_sentence(leading.amount, words)
    elif prediction and not any(experiment.supports for experiment in experiments):
        yield prediction
    elif experiments:
        yield evidence.experiment_sentence(experiments[0], words)
    yield from where.in_brief(context, verdict.told_columns, words)
    if leading.share.value < 1 - _WORTH_A_SENTENCE and leading.cause != Cause.UNEXPLAINED:
        somewhere = ", in some column," if set(leading.columns) - set(verdict.told_columns) else ""
        yield f"A fault of this kind{somewhere} is in {leading.share.value:.0%} of {claims.its_errors(verdict)}."


def _by_importance(verdict: Verdict, context: Context) -> Iterator[str]:
    if not verdict.accounts:
        yield from _what_was_tried(verdict)
        return
    leading, *others = verdict.accounts
    main, words = leading.findings[0], verdict.data.words
    experiments = [evidence.experiment_sentence(experiment, words) for experiment in _telling_experiments(verdict)]
    yield from _best_evidence(verdict, context)
    yield from _rescue(verdict, context)
    yield from experiments[:1]
    if verdict.cause == Cause.UNEXPLAINED and verdict.vetoed:
        yield evidence.veto(verdict, verdict.vetoed[0])
    rare = verdict.searched is not None
    for account in others:
        if account.share.value >= _WORTH_A_SENTENCE or (rare and account.findings[0].supported):
            yield _also(verdict, account)
    if further := [finding for finding in leading.findings[1:] if _adds_something(finding, main)]:
        surest = max(further, key=lambda finding: finding.rate.low if finding.rate else 0)
        yield with_terms("Also:", claims.claim(verdict, surest))
    if context.trend and context.still_improving:
        yield trend_sentence(context.trend)
    yield from experiments[1:2]


def _adds_something(finding: Finding, main: Finding) -> bool:
    """Whether it is another blind spot, or a formula for another column."""
    if finding.fault.reads_other_columns:
        return finding.columns[0] != main.columns[0]
    return finding.cause == Cause.BLIND_SPOT and bool(finding.rows.any()) and not finding.vetoed


def _also(verdict: Verdict, account: Account) -> str:
    if account.cause == Cause.UNEXPLAINED:
        return f"Another {account.share.value:.0%} of {claims.its_errors(verdict)} are unexplained."
    claim, cause = claims.of_an_account(verdict, account), causes.name(account.cause, verdict.data.words)
    if not account.share.hits:
        return with_terms(f"Harder problems show a rarer fault too, with the cause {cause}.", claim)
    another = f"Another {account.share.value:.0%} of {claims.its_errors(verdict)}"
    return with_terms(f"{another} have the cause {cause}.", claim)


def all_evidence(verdict: Verdict, context: Context) -> list[str]:
    """Everything that follows the headline and the example."""
    data, words = verdict.data, verdict.data.words
    lines = list(_what_was_tried(verdict))
    if limit := verdict.limit:
        lines.append(
            f"It fails {share_of(limit.wrong_from)} {words.answer}s from {words.number(limit.size)} on, "
            f"and {share_of(limit.wrong_below)} smaller ones."
        )
        if isinstance(data.subject, FunctionAdder):
            lines.append(f"If that is its range, give --sums-below {limit.size}.")
    for account in verdict.accounts:
        lines += _of_an_account(verdict, account)
    told = [finding for account in verdict.accounts for finding in account.findings]
    later = [finding for finding in verdict.findings if finding not in told and not finding.rows.any()]
    lines += [with_terms("After an earlier error:", evidence.paragraph(verdict, finding)) for finding in later]
    reproduces, errors_tested = verdict.reproduces
    if verdict.scores and errors_tested:
        given = "very first wrong digit" if words.arithmetic.has_carries else "exact number"
        lines.append(
            f"Together, the formulas give the {given} in {percent(reproduces)} "
            f"of {errors_tested:,} unseen wrong answers."
        )
    lines += dict.fromkeys(evidence.veto(verdict, finding) for finding in verdict.vetoed)
    if verdict.counterexamples and verdict.counterexamples[0] != (verdict.example and verdict.example[0]):
        wrong = verdict.counterexamples[0]
        a, b, truth, said = wrong.written()
        does = "gives no well-formed number" if wrong.as_asked().said is None else f"says {said}"
        problem = f"{a} {wrong.arithmetic.symbol} {b}"
        lines.append(f"The smallest wrong {words.problem} that was found: {problem} is {truth}, and it {does}.")
    return [*lines, *_context_sentences(verdict, context), *data.subject.hints]


def _of_an_account(verdict: Verdict, account: Account) -> Iterator[str]:
    data, words = verdict.data, verdict.data.words
    opening = f"The cause {causes.name(account.cause, words)} accounts for"
    if account.cause == Cause.UNEXPLAINED:
        opening = "No cause was shown for"
    which = ""
    if not data.natural[data.counted].all():
        built = ", counting those on problems that were built to be hard"
        which = " that the census found" if verdict.census else built
    depths = f", at {listing(words.depth, account.depths)}" if words.arithmetic.has_carries else ""
    yield with_terms(f"{opening} {share_of(account.share)} errors{which}{depths}.", Term.DEPTH)
    if account.amount:
        yield evidence.amount_sentence(account.amount, words)
    for finding in account.findings:
        if finding.cause != Cause.UNEXPLAINED or finding.hypothesis:
            yield evidence.paragraph(verdict, finding)


def _what_was_tried(verdict: Verdict) -> Iterator[str]:
    seen, depths, words = verdict.seen, verdict.seen.by_depth, verdict.data.words
    if verdict.searched:
        wrong, has_carries = int((depths["problems"] - depths["correct"]).sum()), words.arithmetic.has_carries
        it = f"At {listing(words.depth, depths['depth'].tolist())}, it" if has_carries else "It"
        yield with_terms(f"{it} fails {wrong:,} of {depths['problems'].sum():,} problems.", Term.DEPTH)
        such_as = ""
        if has_carries:  # The unusual columns are those at the extremes, and at the edge of a carry.
            edge = words.arithmetic.passing_sum
            sums = sorted({*words.arithmetic.sum_range, edge, edge + words.arithmetic.direction})
            such_as = f", such as runs of columns that {words.come_to(joined(list(map(str, sums)), 'or'))}"
        if (tried := verdict.searched).total:
            yield f"A search tried {tried.total:,} unusual problems{such_as}, and {tried.hits:,} failed."
    if not seen.adder or seen.is_given:
        deepest, longest = int(depths["depth"].max()), int(seen.marks.rows["digits"].max())
        if deepest < seen.marks.arithmetic.deepest_carry(longest) and verdict.cause in (Cause.CARRY, Cause.NONE):
            yield with_terms(
                f"The {'list' if seen.adder else 'file'} holds no {words.carry} deeper than {deepest}, so "
                "it says nothing of the depths beyond.",
                Term.DEPTH,
            )
    if verdict.accounts and (judged := int(verdict.data.natural.sum())) < seen.accuracy.total:
        yield f"Causes were judged on {judged:,} different problems, chosen at random from the {seen.accuracy.total:,}."


def _rescue(verdict: Verdict, context: Context) -> Iterator[str]:
    if context.rescue:
        yield rescue.beside_verdict(verdict.seen.subject.name, verdict.cause, context.rescue, verdict.data.words)


def _context_sentences(verdict: Verdict, context: Context) -> Iterator[str]:
    if even := where.even_attention(context):
        yield even
    if context.trend:
        yield trend_sentence(context.trend)
    if context.unchanged_by_shuffling:
        yield f"Shuffling all operand digits leaves {share_of(context.unchanged_by_shuffling)} answers unchanged."
    if context.position:
        yield position.sentence(context.position)
    yield from _rescue(verdict, context)


def where_it_goes_wrong(verdict: Verdict, context: Context) -> list[str]:
    applies = verdict.accounts and verdict.data.network is not None
    return list(where.in_full(context.sites, verdict.data.words)) if applies else []
