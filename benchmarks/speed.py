"""The figures of docs/reference/performance.md, each beside its target and its floor.

It needs Linux and a quiet machine.
The peer, promptgold, runs the same cases in an environment of its own. Whatever is compared takes turns, after a run
that warms its bytecode. A time is a median, and a ratio of two times is the median of each round's ratio.
A missed target is only printed. A run that fails a test, or makes a wrong number of requests, ends the benchmark.
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from loopback_provider import Provider
from speed_setup import Cost, Suite, install

MODEL = "openai:gpt-5-mini"
SYSTEM = 'SYSTEM = "You answer for a kitchen shop. Be kind, brief and exact. Never promise a refund.\\n" * 13'
CASES = '@pytest.mark.parametrize("n", range({cases}))'
SOURCES = {
    "sync": f"""import pytest
from trialrun import contains
{SYSTEM}
{CASES}
def test_case(llm, n):
    assert contains(llm.complete(f"order {{n}}", system=SYSTEM), f"order {{n}}")
""",
    "async": f"""import pytest
from trialrun import contains
{SYSTEM}
{CASES}
async def test_case(llm, n):
    assert contains(await llm.acomplete(f"order {{n}}", system=SYSTEM), f"order {{n}}")
""",
    "peer": f"""import pytest
from promptgold import contains, prompt_test
{SYSTEM}
{CASES}
@prompt_test(model="{MODEL}")
def test_case(llm, n):
    assert contains(llm.complete(system=SYSTEM, user=f"order {{n}}"), f"order {{n}}")
""",
    "empty": f"import pytest\n{CASES}\ndef test_case(n):\n    pass\n",
    "unrelated": "def test_it():\n    pass\n",
}
JOBS = "--llm-jobs=32"
REPLAY = "--llm-mode=replay"


@dataclass
class Bench:
    root: Path
    provider: Provider
    most_repeats: int | None

    def suite(self, source: str, cases: int, *flags: str, tool: str = "trialrun") -> Suite:
        folder = self.root / "projects" / f"{tool}-{source}-{cases}"
        folder.mkdir(parents=True, exist_ok=True)
        settings = f"llm_model = {MODEL}\n" if source in ("sync", "async") else ""
        (folder / "pytest.ini").write_text(f"[pytest]\n{settings}", encoding="utf-8")
        (folder / "test_it.py").write_text(SOURCES[source].replace("{cases}", str(cases)), encoding="utf-8")
        return Suite(self.root / tool, folder, self.provider, cases, flags)

    def warm(self, *suites: Suite) -> None:
        """Compile the bytecode, and record whatever a kept project lacks."""
        self.provider.reset()
        for suite in suites:
            replace(suite, flags=tuple(flag for flag in suite.flags if flag != REPLAY)).run(requests=None)

    def in_turns(self, repeats: int, *runs: Callable[[], Cost]) -> list[list[Cost]]:
        """The costs of each run. The order flips each round, so that none always follows the same other."""
        costs: list[list[Cost]] = [[] for _ in runs]
        for number in range(min(repeats, self.most_repeats or repeats)):
            for own, run in list(zip(costs, runs, strict=True))[:: -1 if number % 2 else 1]:
                own.append(run())
        return costs


def median(costs: list[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def ratio(costs: list[Cost], floors: list[Cost], of: str = "seconds") -> float:
    """Within each round, since a shared machine's speed drifts by more than some of the differences."""
    return statistics.median(getattr(a, of) / getattr(b, of) for a, b in zip(costs, floors, strict=True))


def seconds(costs: list[Cost]) -> str:
    return f"{median(costs).seconds:.2f} s"


def show(name: str, figure: str, target: str, met: bool, detail: str) -> None:
    print(f"{name}: {figure}, target {target}: {'met' if met else 'missed'}\n    {detail}", flush=True)


def at_most(name: str, figure: float, target: float, detail: str) -> None:
    show(name, f"{figure:.3f}", f"at most {target}", figure <= target, detail)


def replay(bench: Bench) -> None:
    suites = [
        bench.suite("sync", 1000, REPLAY),
        bench.suite("empty", 1000, "-p", "no:trialrun"),
        bench.suite("peer", 1000, tool="promptgold"),
        bench.suite("empty", 1000, "-p", "no:promptgold", tool="promptgold"),
    ]
    bench.warm(*suites)
    calls, floor_calls, peer_calls, peer_floor_calls = (suite.count_calls() for suite in suites)
    at_most(
        "1,000 replayed over 1,000 empty tests, in function calls",
        calls / floor_calls,
        1.4,
        f"{calls:,} over {floor_calls:,}. "
        f"promptgold: {peer_calls / peer_floor_calls:.3f}, {peer_calls:,} over {peer_floor_calls:,}",
    )
    ours, floor, peer, peer_floor = bench.in_turns(9, *(suite.run for suite in suites))
    at_most(
        "1,000 replayed over 1,000 empty tests, in wall time",
        ratio(ours, floor),
        1.5,
        f"{seconds(ours)} over {seconds(floor)}. "
        f"promptgold: {ratio(peer, peer_floor):.3f}, {seconds(peer)} over {seconds(peer_floor)}",
    )
    at_most("1,000 replayed over promptgold's", ratio(ours, peer), 1, f"{seconds(ours)} over {seconds(peer)}")


def live(bench: Bench) -> None:
    suites = {style: bench.suite(style, 200, JOBS) for style in ("sync", "async")}
    for suite in suites.values():
        suite.forget()
    bench.warm(*suites.values())
    bench.provider.reset(latency=0.5)
    for style, costs in zip(suites, bench.in_turns(5, *(suite.run_live for suite in suites.values())), strict=True):
        at_most(
            f"200 live cases of 500 ms, 32 at once, {style}, over the 3.5 s of waiting",
            median(costs).seconds / 3.5,
            1.35,
            f"{seconds(costs)}, {median(costs).megabytes:.0f} MB",
        )


def single(bench: Bench) -> None:
    suites = [bench.suite("sync", 1), bench.suite("peer", 1, tool="promptgold")]
    for suite in suites:
        suite.forget()
    bench.warm(*suites)
    ours, peer = bench.in_turns(21, *(suite.run_live for suite in suites))
    detail = f"{seconds(ours)} over {seconds(peer)}"
    at_most("One live case at no latency, over promptgold's", ratio(ours, peer), 1.1, detail)


def unrelated(bench: Bench) -> None:
    # pytest itself reads CI, so the floor gets it too.
    for state, variables in (("set", {"CI": "true"}), ("unset", {})):
        suite = replace(bench.suite("unrelated", 1), variables=variables)
        without = replace(suite, flags=("-p", "no:trialrun"))
        bench.warm(suite, without)
        on, off = bench.in_turns(41, suite.run, without.run)
        at_most(
            f"An unrelated test with CI {state}, plugin on over off, in CPU time",
            ratio(on, off, "cpu"),
            1.03,
            f"{median(on).cpu * 1000:.0f} ms over {median(off).cpu * 1000:.0f} ms. In wall time: {ratio(on, off):.3f}",
        )


def scale(bench: Bench) -> None:
    suites = [bench.suite("sync", cases, REPLAY) for cases in (10_000, 1000)]
    bench.warm(*suites)
    large, small = bench.in_turns(3, *(suite.run for suite in suites))
    peak, detail = median(large).megabytes, f"{median(small).megabytes:.0f} MB for 1,000"
    show("10,000 replayed, peak memory", f"{peak:.1f} MB", "under 150 MB", peak < 150, detail)
    at_most("10,000 replayed over 1,000", ratio(large, small), 10, f"{seconds(large)} over {seconds(small)}")


def faults(bench: Bench) -> None:
    suite = bench.suite("sync", 200, JOBS)
    suite.forget()
    bench.provider.reset(latency=0.5, rate_limited=0.2, broken=0.05)
    started = time.perf_counter()
    suite.start().wait()
    counts = json.loads((suite.folder / ".trialrun/runs/last.json").read_bytes())["totals"]
    print(
        f"200 cases with 20% 429s and 5% 500s: {counts['failed']} failed, {counts['errors']} errored, "
        f"{counts['calls']} requests, {time.perf_counter() - started:.0f} s"
    )


def kill(bench: Bench) -> None:
    suite, provider = bench.suite("sync", 200, JOBS), bench.provider
    suite.forget()
    provider.reset(latency=0.5)
    process = suite.start()
    while len(provider.paid) < 100:
        if process.poll() is not None:
            sys.exit(f"pytest ended before it could be killed:\n{suite.output()[-3000:]}")
        time.sleep(0.001)
    process.kill()
    process.wait()
    suite.run(requests=None)
    print(f"Killed halfway: {len(provider.paid) - 200} calls paid twice, of at most 32 in flight")


WORKLOADS = {each.__name__: each for each in (replay, live, single, unrelated, scale, faults, kill)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(WORKLOADS)} (default: all)")
    parser.add_argument(
        "--keep",
        type=Path,
        metavar="DIR",
        help="keep the environments and the recorded projects here, and next time reinstall only trialrun",
    )
    parser.add_argument(
        "--source", type=Path, default=Path(__file__).parents[1], help="the checkout to install (default: this one)"
    )
    parser.add_argument("--repeats", type=int, metavar="N", help="time each workload at most N times")
    options = parser.parse_args()
    if unknown := [name for name in options.workloads if name not in WORKLOADS]:
        parser.error(f"no workload is called {unknown[0]}: choose from {', '.join(WORKLOADS)}")
    if options.repeats is not None and options.repeats < 1:
        parser.error("--repeats must be at least 1")
    with tempfile.TemporaryDirectory() as scratch:
        root = (options.keep or Path(scratch)).resolve()
        install(root, options.source.resolve())
        bench = Bench(root, Provider(), options.repeats)
        for name in options.workloads or WORKLOADS:
            WORKLOADS[name](bench)


if __name__ == "__main__":
    main()
