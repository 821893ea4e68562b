"""What recordings cost in space, writes and time, for docs/reference/performance.md.

It needs Linux and a quiet machine.
It runs this checkout's source in the current environment, with no other pytest plugin, against a provider on loopback.
A missed target is only printed. A run that fails a test, or makes a wrong number of requests, ends the benchmark.
"""

import argparse
import re
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from loopback_provider import Provider
from speed import MODEL, REPLAY, SOURCES, Bench, at_most, median, ratio, seconds, show
from speed_setup import Suite

PROMPT = """import pytest
RULES = [f"Rule {{n}}: answer kindly about shelf {{n * 7}}." for n in range(4800)]
@pytest.mark.parametrize("n", range(500))
def test_case(llm, n):
    llm.complete(f"question {{n}}", system="\\n".join({lines}))
"""
EMBEDDINGS = """import contextlib, os, httpx2, pytest
from trialrun import cassette
client = httpx2.Client(base_url=os.environ["OPENAI_BASE_URL"])
@pytest.mark.llm(runs={trials})
def test_index():
    for n in range({calls}):
        with {block}:
            client.post("embeddings", json={{"model": "text-embedding-3-small", "input": f"passage {{n}}"}})
"""
# A handler that is registered earlier runs later, so this one follows all of trialrun's.
COUNT_WRITES = 'import atexit, pathlib\natexit.register(lambda: print(pathlib.Path("/proc/self/io").read_text()))\n'


def project(bench: Bench, name: str, source: str, cases: int, checkout: Path = Path(__file__).parents[1]) -> Suite:
    folder = bench.root / name
    folder.mkdir()
    (folder / "pytest.ini").write_text(f"[pytest]\nllm_model = {MODEL}\n", encoding="utf-8")
    (folder / "test_it.py").write_text(source, encoding="utf-8")
    (folder / "count_writes.py").write_text(COUNT_WRITES, encoding="utf-8")
    variables = {
        "PYTHONPATH": f"{checkout.resolve() / 'src'}:{folder}",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTEST_PLUGINS": "count_writes,trialrun._plugin.entry",
    }
    return Suite(Path(sys.prefix), folder, bench.provider, cases, variables=variables)


def embedding(bench: Bench, name: str, calls: int, trials: int = 1, block: str = "contextlib.nullcontext()") -> Suite:
    return project(bench, name, EMBEDDINGS.format(calls=calls // trials, trials=trials, block=block), 1)


def stored_bytes(suite: Suite) -> int:
    return sum(path.stat().st_size for path in (suite.folder / ".trialrun/cassettes").rglob("*") if path.is_file())


def size(bench: Bench) -> None:
    prompts = {
        "the same": "RULES",
        "with two values filled in": "[f'For {n}:', *RULES[:99], f'Order {n}', *RULES[99:]]",
    }
    for number, (kind, lines) in enumerate(prompts.items()):
        suite = project(bench, f"prompt-{number}", PROMPT.format(lines=lines), 500)
        recording, replaying = suite.run(requests=500), replace(suite, flags=(REPLAY,)).run()
        megabytes = stored_bytes(suite) / 1e6
        detail = f"Recorded in {recording.seconds:.1f} s, and replayed in {replaying.seconds:.1f} s"
        show(f"500 tests with a 200 KB prompt, {kind}", f"{megabytes:.2f} MB", "under 3 MB", megabytes < 3, detail)


def writes(bench: Bench) -> None:
    suites = {
        "in one test": embedding(bench, "one", 1000),
        "in 100 trials": embedding(bench, "trials", 1000, trials=100),
        "each in a block of one named cassette": embedding(bench, "named", 1000, block='cassette("index")'),
    }
    # Or the bytecode would count.
    embedding(bench, "warm", 2).run(requests=2)
    for kind, suite in suites.items():
        cost = suite.run(requests=1000)
        written, final = int(re.findall(r"wchar: (\d+)", suite.output())[-1]), stored_bytes(suite)
        detail = f"{written / 1e6:.1f} MB over {final / 1e6:.1f} MB, in {cost.seconds:.1f} s"
        at_most(f"1,000 embeddings {kind}, all that pytest writes over the final size", written / final, 3, detail)


def growth(bench: Bench) -> None:
    def recording(calls: int):
        suite = embedding(bench, f"growth-{calls}", calls)
        return lambda: suite.forget() or suite.run(requests=calls)

    large, small, start = bench.in_turns(3, *map(recording, (2000, 200, 1)))
    net = (median(large).seconds - median(start).seconds) / (median(small).seconds - median(start).seconds)
    detail = f"{seconds(large)} over {seconds(small)}. Less the {seconds(start)} that one call's run takes: {net:.1f}"
    at_most("Recording 2,000 embeddings over 200", ratio(large, small), 11, detail)


def replay(bench: Bench, other: Path) -> None:
    """Each replays what it recorded itself."""
    source = SOURCES["sync"].replace("{cases}", "1000")
    suites = [project(bench, "replay", source, 1000), project(bench, "replay-other", source, 1000, other)]
    bench.warm(*suites)
    suites = [replace(suite, flags=(REPLAY,)) for suite in suites]
    bench.warm(*suites)
    ours, theirs = (suite.count_calls() for suite in suites)
    at_most(f"1,000 replayed over {other}'s, in function calls", ours / theirs, 1, f"{ours:,} over {theirs:,}")
    costs = bench.in_turns(15, *(suite.run for suite in suites))
    at_most("The same, in CPU time", ratio(*costs, "cpu"), 1, f"In wall time: {ratio(*costs):.3f}")


WORKLOADS = {each.__name__: each for each in (size, writes, growth)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(WORKLOADS)} (default: all)")
    parser.add_argument("--against", type=Path, metavar="CHECKOUT", help="only compare replay with that checkout's")
    options = parser.parse_args()
    if unknown := [name for name in options.workloads if name not in WORKLOADS]:
        parser.error(f"no workload is called {unknown[0]}: choose from {', '.join(WORKLOADS)}")
    if options.against and not (options.against / "src/trialrun").is_dir():
        parser.error(f"{options.against} is no checkout of trialrun: it has no src/trialrun")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), Provider(), None)
        if options.against:
            replay(bench, options.against)
        for name in options.workloads or (() if options.against else WORKLOADS):
            WORKLOADS[name](bench)


if __name__ == "__main__":
    main()
