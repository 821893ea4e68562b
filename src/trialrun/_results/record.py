"""The run record, of which every report is a function. Each field is a key in docs/reference/formats.md.

These are the parts that every run has. Those that only some runs have are in `sections.py`. Generating `__eq__` and
`__repr__` would double the time that this module takes to import, which every run pays, so the classes have neither.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from trialrun._core.calls import Kind, Role, Source
from trialrun._core.jsonish import JsonObject
from trialrun._core.usage import Usage
from trialrun._results.plans import Plan

if TYPE_CHECKING:
    from trialrun._core.misses import Miss
    from trialrun._results.sections import AgentTotals, Analysis, Baseline, ConfusionMatrix, Gate, Leaderboard, Shard

FORMAT = 1
# EX_TEMPFAIL: try again later.
OUTAGE_STATUS = 75
# A field's metadata, for a key that is left out when it is empty. It is quicker than an `omitted_keys` method.
IF_SET = {"if_set": True}

Outcome = Literal["passed", "failed", "error", "skipped"]


@dataclass(eq=False, repr=False, kw_only=True)
class RunRecord:
    """One run of pytest, or the shards of one run merged."""

    format: int = FORMAT
    shard: Shard | None = None
    analysis: Analysis | None = None
    run: str
    mode: str
    jobs: int
    exit_status: int
    blessing: bool
    ignore: list[str]
    # OLD and NEW of each --llm-swap.
    swaps: list[tuple[str, str]] = field(default_factory=list, metadata=IF_SET)
    totals: Totals
    tests: list[TestRecord]
    shared: list[SharedCalls]
    gates: list[Gate]
    leaderboards: list[Leaderboard]
    confusion_matrices: list[ConfusionMatrix] = field(default_factory=list, metadata=IF_SET)
    other_failures: list[OtherFailure] = field(default_factory=list, metadata=IF_SET)
    # How many more there were than that list has room for.
    more_other_failures: int = field(default=0, metadata=IF_SET)


@dataclass(eq=False, repr=False, kw_only=True)
class OtherFailure:
    """What made the run red and is no llm test or gate.

    `phase` is "collect", "setup", "call", "teardown", "crash" for a worker that died, or "run", which has no `id`.
    """

    id: str
    phase: str
    summary: str
    # The end of pytest's account of it.
    message: str = field(default="", metadata=IF_SET)


@dataclass(eq=False, repr=False, kw_only=True)
class Totals:
    """`cost_usd` is that of live and replayed calls, and `spent_usd` that of live ones. An unknown cost is None."""

    tests: int
    passed: int
    failed: int
    errors: int
    skipped: int
    calls: int
    live_calls: int
    replayed_calls: int
    mocked_calls: int
    unanswered_calls: int
    input_tokens: int
    output_tokens: int
    cached_tokens: int
    reasoning_tokens: int
    cache_write_tokens: int
    cost_usd: float | None
    spent_usd: float | None
    agents: list[AgentTotals] = field(default_factory=list, metadata=IF_SET)
    # The labels of the MCP servers that were answered for by a recording, anywhere in the run.
    replayed_servers: list[str] = field(default_factory=list, metadata=IF_SET)


@dataclass(eq=False, repr=False, kw_only=True)
class TestRecord:
    """One llm test, which is one case of a function under one variant."""

    id: str
    function: str
    plan: Plan
    # Why --llm-jobs did not overlap it with others.
    ran_alone: str | None = None
    case: str
    # A label for each dimension that is compared, such as the model.
    variant: dict[str, str]
    # The NEW that it got for each OLD of --llm-swap.
    swaps: dict[str, str] | None = field(default=None, metadata=IF_SET)
    cases_in_set: int
    golden: Golden | None
    baseline: Baseline | None
    # A hash of the recordings that it used.
    recordings: str | None
    outcome: Outcome
    xfailed: bool
    seconds: float
    trials_passed: int
    trials_failed: int
    trials_errored: int
    score: float | None
    cost_usd: float | None
    trials: list[TrialRecord]


@dataclass(eq=False, repr=False, kw_only=True)
class FormerName:
    """The test whose cassette a renamed test found. `cassette` is a hash, and `file` is that test's golden file."""

    cassette: str
    file: str
    function: str
    # How many came with it that had been counted as no test's.
    baselines: int


@dataclass(eq=False, repr=False)
class Golden:
    """Where a test's baseline is kept. `orphans` counts, by function, the baselines there that no test owns."""

    file: str
    name: str
    orphans: dict[str, int] = field(default_factory=dict)
    # A hash of the name that the baseline is still kept under, if the test's id has changed. That may hold a secret.
    former: str | None = None
    # For a case with no baseline: one of its set's that no test owns. It is probably not this very case's.
    stand_in: Baseline | None = None
    renamed_from: FormerName | None = None

    def omitted_keys(self) -> tuple[str, ...]:
        omitted = ("former",) * (self.former is None) + ("stand_in",) * (self.stand_in is None)
        return omitted + ("renamed_from",) * (self.renamed_from is None)


@dataclass(eq=False, repr=False, kw_only=True)
class TrialRecord:
    """One run of a test. It has no score if it errored or was skipped."""

    number: int
    outcome: Outcome
    score: float | None
    figures: dict[str, float]
    failure: Failure | None
    verdicts: list[VerdictRecord]
    calls: list[CallRecord]
    tools: list[ToolRecord]
    # Its body skipped, with the replies of a wider-scoped fixture to go by.
    skipped_on_shared_replies: bool = False
    # Above 1, it failed on so many recordings of the same request, less one, before this.
    recording: int = 1
    classifications: tuple[ClassificationRecord, ...] = ()
    replayed_servers: tuple[str, ...] = ()

    def omitted_keys(self) -> tuple[str, ...]:
        omitted: tuple[str, ...] = () if self.skipped_on_shared_replies else ("skipped_on_shared_replies",)
        omitted += ("classifications",) * (not self.classifications)
        omitted += ("replayed_servers",) * (not self.replayed_servers)
        return omitted if self.recording > 1 else (*omitted, "recording")


@dataclass(eq=False, repr=False)
class SharedCalls:
    """Calls that no trial owns, such as those of a wider-scoped fixture."""

    owner: str
    calls: list[CallRecord]
    tools: list[ToolRecord]
    replayed_servers: tuple[str, ...] = field(default=(), metadata=IF_SET)


@dataclass(eq=False, repr=False, kw_only=True)
class Failure:
    """`summary` is one line, the same for failures of the same kind. A crash is any failure but a wrong answer."""

    type: str | None = None
    message: str
    summary: str
    crash: bool = False
    traceback: str | None = None
    miss: Miss | None = field(default=None, metadata=IF_SET)
    assertion: Assertion | None = field(default=None, metadata=IF_SET)


@dataclass(eq=False, repr=False, kw_only=True)
class Assertion:
    """The statement at which a trial failed, and the positions of the calls and verdicts that it was about."""

    source: str
    # If the statement is in a helper, the test's own statement.
    called_by: str | None = field(default=None, metadata=IF_SET)
    calls: list[int] = field(default_factory=list, metadata=IF_SET)
    # The question and the reply of each such call of a wider-scoped fixture, which the trial does not hold.
    shared: list[tuple[str, str]] = field(default_factory=list, metadata=IF_SET)
    # Otherwise those calls are only candidates, and none means that it may be any.
    certain: bool = False
    verdicts: list[int] = field(default_factory=list, metadata=IF_SET)
    # The text that it checked, if that is only a part of a reply.
    value: str | None = field(default=None, metadata=IF_SET)
    # What it looked for, or found.
    phrases: list[str] = field(default_factory=list, metadata=IF_SET)


@dataclass(eq=False, repr=False, kw_only=True)
class VerdictRecord:
    """A judge's answer. `key` names it in a baseline, and is None if it came after the test's body had ended."""

    criterion: str
    passed: bool
    reason: str
    votes: list[bool]
    key: str | None
    # The version of trialrun's instructions that the judge had.
    wording: int = 1
    # "judge", "supported" or "prefer". The first release wrote neither this nor the keys below.
    check: str | None = None
    # Positions in the trial's calls: the judge's, whose request quotes what it judged, and the one whose reply that is.
    judge_call: int | None = None
    call: int | None = None
    # The judged text, only if neither of those calls holds it.
    text: str | None = None

    def omitted_keys(self) -> tuple[str, ...]:
        unset = [name for name in ("check", "judge_call", "call", "text") if getattr(self, name) is None]
        return (*unset, "wording") if self.wording == 1 else tuple(unset)


@dataclass(eq=False, repr=False, kw_only=True)
class ClassificationRecord:
    """One use of `classified`. A right label is spelt as the expected one, and `predicted` may be empty."""

    name: str | None = field(default=None, metadata=IF_SET)
    expected: str
    predicted: str


@dataclass(eq=False, repr=False, kw_only=True)
class CallRecord:
    """One model call."""

    model: str
    # The model that the app named, if --llm-swap put this one in its place.
    swapped_from: str | None = field(default=None, metadata=IF_SET)
    # The model that a live reply names, such as the dated one behind an alias. Not every API says.
    answered_by: str | None = field(default=None, metadata=IF_SET)
    role: Role
    kind: Kind
    source: Source
    agent: str | None
    # It belongs to a named cassette or a wider-scoped fixture.
    shared: bool
    continues: Continuation | None
    # Only those that come after what it continues.
    messages: list[MessageRecord]
    # Positions in the trial's list of tools.
    tools: list[int]
    params: JsonObject
    reply: MessageRecord
    finish_reason: str
    error: str | None
    usage: Usage
    cost_usd: float | None
    ms: float


@dataclass(eq=False, repr=False)
class Continuation:
    """A request starts with the first so many `messages` of an earlier `call`, counting its reply as the last."""

    call: int
    messages: int


@dataclass(eq=False, repr=False)
class MessageRecord:
    """One turn of a conversation."""

    role: str
    text: str
    reasoning: str | None = field(default=None, metadata=IF_SET)
    tool_calls: tuple[ToolCallRecord, ...] = field(default=(), metadata=IF_SET)
    # A line about each, and never its data.
    images: tuple[str, ...] = field(default=(), metadata=IF_SET)


@dataclass(eq=False, repr=False)
class ToolRecord:
    name: str
    description: str = ""
    parameters: JsonObject = field(default_factory=dict)


@dataclass(eq=False, repr=False)
class ToolCallRecord:
    """`result` is the text that was sent back to the model, if any was."""

    name: str
    args: JsonObject
    result: str | None = None
    error: str | None = None
    images: tuple[str, ...] = ()
    # An MCP result's structuredContent, where the text does not say the same.
    structured: Any = None

    def omitted_keys(self) -> tuple[str, ...]:
        omitted = ("result",) * (self.result is None) + ("error",) * (self.error is None)
        return omitted + ("images",) * (not self.images) + ("structured",) * (self.structured is None)


def scores_of(trials: list[TrialRecord]) -> list[float]:
    """Errored and skipped trials have none."""
    return [trial.score for trial in trials if trial.score is not None]


def tokens_of(trials: list[TrialRecord]) -> Usage:
    return sum((call.usage for trial in trials for call in trial.calls), Usage())


def own_calls(trial: TrialRecord) -> list[CallRecord]:
    """A shared call falls to whichever test runs first, and a failed attempt is never replayed."""
    return [call for call in trial.calls if call.role == "subject" and not call.shared and not call.error]


def every_call(tests: list[TestRecord], shared: list[SharedCalls]) -> list[CallRecord]:
    in_trials = [call for test in tests for trial in test.trials for call in trial.calls]
    return in_trials + [call for owner in shared for call in owner.calls]


def variant_name(variant: dict[str, str]) -> str:
    return ", ".join(f"{name}={label}" for name, label in variant.items())


def group_of(test_or_gate: TestRecord | Gate) -> tuple[str, str]:
    """What a gate has in common with its cases."""
    return test_or_gate.function, variant_name(test_or_gate.variant)


def by_function_and_variant(tests: Iterable[TestRecord]) -> dict[tuple[str, str], list[TestRecord]]:
    groups = defaultdict(list)
    for test in tests:
        groups[group_of(test)].append(test)
    return groups


def with_commonest_failure(trials: list[TrialRecord], outcome: Outcome) -> TrialRecord | None:
    """The first trial with this outcome that failed where most of them did, and in the commonest way there."""
    failures = {trial: trial.failure for trial in trials if trial.outcome == outcome and trial.failure}
    kinds = {trial: (place_of(failure), failure.summary) for trial, failure in failures.items()}
    places, ways = Counter(place for place, _ in kinds.values()), Counter(kinds.values())
    return max(kinds, key=lambda trial: (places[kinds[trial][0]], ways[kinds[trial]]), default=None)


def place_of(failure: Failure) -> str:
    """The same for failures of one assertion, whose summaries differ when they quote the reply."""
    if (assertion := failure.assertion) is None or failure.crash:
        return failure.summary
    # One statement may judge by several criteria in turn, and then the summary names the criterion.
    criterion = failure.summary if failure.summary.startswith("judged ") else ""
    return "\n".join([assertion.called_by or "", assertion.source, criterion])
