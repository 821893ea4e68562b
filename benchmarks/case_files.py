"""Time and peak memory of load_cases on 10,000 and 100,000 rows. Linear growth shows as ratios near 10.

Run with: python benchmarks/case_files.py
"""

from __future__ import annotations

import csv
import json
import random
import time
import tracemalloc
from pathlib import Path
from tempfile import TemporaryDirectory

import openpyxl
import yaml

from trialrun._cases.load import load_cases

SMALL, LARGE = 10_000, 100_000
REPEATS = 3
WORDS = ["order", "refund", "late", "parcel", "invoice", "café", "please,", "where", "broken", "thanks"]

Rows = list[dict[str, str]]


def make_rows(count: int) -> Rows:
    pick = random.Random(0)
    return [
        {"id": f"case-{n:06}", "input": " ".join(pick.choices(WORDS, k=20)), "expected": pick.choice(WORDS)}
        for n in range(count)
    ]


def write(path: Path, rows: Rows) -> None:
    if path.suffix == ".xlsx":
        write_workbook(path, rows)
        return
    with path.open("w", encoding="utf-8", newline="") as file:
        if path.suffix == ".json":
            json.dump(rows, file)
        elif path.suffix == ".jsonl":
            file.writelines(json.dumps(row) + "\n" for row in rows)
        elif path.suffix == ".yaml":
            yaml.dump(rows, file, Dumper=getattr(yaml, "CSafeDumper", yaml.SafeDumper))
        else:
            writer = csv.DictWriter(file, list(rows[0]), delimiter="," if path.suffix == ".csv" else "\t")
            writer.writeheader()
            writer.writerows(rows)


def write_workbook(path: Path, rows: Rows) -> None:
    book = openpyxl.Workbook()
    sheet = book.worksheets[0]
    sheet.append(list(rows[0]))
    for row in rows:
        sheet.append(list(row.values()))
    book.save(path)


def seconds(path: Path) -> float:
    start = time.process_time()
    load_cases(path)
    return time.process_time() - start


def peak_megabytes(path: Path) -> float:
    tracemalloc.start()
    load_cases(path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 1e6


def measure(path: Path, count: int) -> tuple[float, float]:
    rows = make_rows(count)
    write(path, rows)
    if load_cases(path) != rows:
        raise SystemExit(f"{path.name} was misread.")
    del rows
    return min(seconds(path) for _ in range(REPEATS)), peak_megabytes(path)


def main() -> None:
    print(f"| Format | File at {LARGE:,} | Time at {SMALL:,} | At {LARGE:,} | Ratio ", end="")
    print(f"| Memory at {SMALL:,} | At {LARGE:,} | Ratio |\n" + "|---" * 8 + "|")
    with TemporaryDirectory() as folder:
        for extension in ("csv", "tsv", "json", "jsonl", "yaml", "xlsx"):
            path = Path(folder, f"cases.{extension}")
            small_time, small_memory = measure(path, SMALL)
            large_time, large_memory = measure(path, LARGE)
            print(
                f"| {extension} | {path.stat().st_size / 1e6:.0f} MB "
                f"| {small_time:.3f} s | {large_time:.2f} s | {large_time / small_time:.1f} "
                f"| {small_memory:.1f} MB | {large_memory:.0f} MB | {large_memory / small_memory:.1f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
