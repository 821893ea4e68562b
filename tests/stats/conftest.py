import csv
from collections import defaultdict
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def public_data() -> Path:
    folder = Path(__file__).parents[3] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not in shared/data beside the checkout")
    return folder


@pytest.fixture(scope="session")
def tau_rewards(public_data: Path) -> list[list[float]]:
    """The four rewards of each task, in trial order."""
    tasks: defaultdict[str, list[float]] = defaultdict(list)
    for row in sorted(_rows(public_data / "tau-airline-rewards.csv"), key=lambda row: int(row["trial"])):
        tasks[row["task_id"]].append(float(row["reward"]))
    return list(tasks.values())


@pytest.fixture(scope="session")
def gpqa_scores(public_data: Path) -> list[tuple[list[float], list[float]]]:
    """The scores of the better model and of the worse one, for each question."""
    models: defaultdict[str, defaultdict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row in _rows(public_data / "gpqa-scores.csv"):
        models[row["model_id"]][row["item_id"]].append(float(row["score"]))
    worse, better = sorted(models.values(), key=lambda questions: sum(map(sum, questions.values())))
    return [(better[question], worse[question]) for question in better]


def _rows(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))
