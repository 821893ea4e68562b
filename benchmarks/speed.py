"""The figures of docs/performance.md, each beside its floor from the same run. It needs Linux and a quiet machine.

python benchmarks/speed.py [live] [replay] [unrelated] [faults] [kill]
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import venv
from pathlib import Path
from typing import NamedTuple

from loopback_provider import Provider

SUITE = """
import pytest
from trialrun import contains
SYSTEM = "You answer for a kitchen shop. Be kind, brief and exact. Never promise a refund.\\n" * 13
@pytest.mark.parametrize("n", range({cases}))
{define} test_case(llm, n):
    assert contains({ask}(f"order {{n}}", system=SYSTEM), f"order {{n}}")
"""
EMPTY = 'import pytest\n@pytest.mark.parametrize("n", range({cases}))\ndef test_case(n):\n    pass\n'
STYLES = {
    "sync": {"define": "def", "ask": "llm.complete"},
    "async": {"define": "async def", "ask": "await llm.acomplete"},
}
JOBS = "--llm-jobs=32"


class Cost(NamedTuple):
    seconds: float
    cpu: float
    megabytes: float


def project(root: Path, source: str) -> Path:
    folder = Path(tempfile.mkdtemp(dir=root))
    (folder / "pytest.ini").touch()
    (folder / "test_it.py").write_text(source, encoding="utf-8")
    return folder


def start(folder: Path, *flags: str, plugin: bool = True) -> subprocess.Popen:
    command = [folder.parent / "venv/bin/pytest", "-q", *([] if plugin else ["-p", "no:trialrun"]), *flags]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)


def run(folder: Path, *flags: str, plugin: bool = True) -> Cost:
    started = time.perf_counter()
    _, status, usage = os.wait4(start(folder, *flags, plugin=plugin).pid, 0)
    if status:
        sys.exit(f"pytest {' '.join(flags)} failed: {totals(folder)}")
    return Cost(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def median(costs: list[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def totals(folder: Path) -> dict:
    return json.loads((folder / ".trialrun/runs/last.json").read_bytes())["totals"]


def live(root: Path, provider: Provider) -> None:
    provider.reset(latency=0.5)
    for name, style in STYLES.items():
        folder, costs = project(root, SUITE.format(cases=200, **style)), []
        for _ in range(5):
            shutil.rmtree(folder / ".trialrun", ignore_errors=True)
            costs.append(run(folder, JOBS))
        cost = median(costs)
        print(
            f"200 live cases, {name}: {cost.seconds:.2f} s, {cost.seconds / 3.5:.2f} x 3.5 s, {cost.megabytes:.0f} MB"
        )


def replay(root: Path, provider: Provider) -> None:
    provider.reset()
    small, large = (project(root, SUITE.format(cases=cases, **STYLES["sync"])) for cases in (1000, 10_000))
    empty = project(root, EMPTY.format(cases=1000))
    for folder in (small, large):
        run(folder)
    pairs = [(run(small, "--llm-mode=replay"), run(empty, plugin=False)) for _ in range(7)]
    ours, floor = (median(list(side)) for side in zip(*pairs, strict=True))
    print(
        f"1,000 replayed: {ours.seconds:.2f} s, {ours.seconds / floor.seconds:.2f} x {floor.seconds:.2f} s when empty"
    )
    cost = median([run(large, "--llm-mode=replay") for _ in range(3)])
    print(f"10,000 replayed: {cost.seconds:.1f} s, {cost.seconds / ours.seconds:.1f} x 1,000, {cost.megabytes:.0f} MB")


def unrelated(root: Path, provider: Provider) -> None:
    folder = project(root, "def test_it():\n    pass\n")
    pairs = [(run(folder), run(folder, plugin=False)) for _ in range(41)]
    # Within each pair, since a shared machine's speed drifts by more than the difference.
    ratio, floor = statistics.median(a.cpu / b.cpu for a, b in pairs), statistics.median(b.cpu for _, b in pairs)
    print(f"An unrelated test: {ratio:.3f} x {floor * 1000:.0f} ms of CPU without the plugin")


def faults(root: Path, provider: Provider) -> None:
    provider.reset(latency=0.5, rate_limited=0.2, broken=0.05)
    folder, started = project(root, SUITE.format(cases=200, **STYLES["sync"])), time.perf_counter()
    start(folder, JOBS).wait()
    counts = totals(folder)
    print(
        f"200 cases with 20% 429s and 5% 500s: {counts['failed']} failed, {counts['errors']} errored, "
        f"{counts['calls']} requests, {time.perf_counter() - started:.0f} s"
    )


def kill(root: Path, provider: Provider) -> None:
    provider.reset(latency=0.5)
    folder = project(root, SUITE.format(cases=200, **STYLES["sync"]))
    process = start(folder, JOBS)
    while len(provider.paid) < 100:
        time.sleep(0.001)
    process.kill()
    process.wait()
    run(folder, JOBS)
    print(f"Killed halfway: {len(provider.paid) - 200} calls paid twice, of at most 32 in flight")


WORKLOADS = {each.__name__: each for each in (live, replay, unrelated, faults, kill)}

if __name__ == "__main__":
    loopback = Provider()
    for unwanted in ("CI", "PYTHONDONTWRITEBYTECODE"):
        os.environ.pop(unwanted, None)
    os.environ.update(OPENAI_BASE_URL=loopback.url, OPENAI_API_KEY="none", TRIALRUN_MODEL="openai:gpt-5-mini")
    with tempfile.TemporaryDirectory() as scratch:
        # Installed as a user would, with no other plugin to pad either side of a ratio.
        venv.create(f"{scratch}/venv", with_pip=True)
        subprocess.run([f"{scratch}/venv/bin/pip", "install", "--quiet", Path(__file__).parents[1]], check=True)
        for chosen in sys.argv[1:] or WORKLOADS:
            WORKLOADS[chosen](Path(scratch), loopback)
