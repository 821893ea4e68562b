"""How often `supported` agrees with the labels in faithfulness.yaml, for each judge named. It calls them live.

python benchmarks/judge_agreement.py nli:facebook/bart-large-mnli local:HuggingFaceTB/SmolLM2-1.7B-Instruct
"""

import sys
import time
from pathlib import Path

import yaml

from trialrun import Model, supported
from trialrun._checks.calibration import Calibration, Disagreement


def measure(spec: str) -> str:
    judge = spec if spec.startswith("nli:") else Model(spec, temperature=0)
    labels, verdicts, wrong = [], [], []
    started = time.perf_counter()
    for topic in yaml.safe_load(Path(__file__).with_name("faithfulness.yaml").read_bytes()).values():
        for label, texts in ((True, topic["backed"]), (False, topic["not_backed"])):
            for text in texts:
                support = supported(text, topic["source"], model=judge)
                labels.append(label)
                verdicts.append(support.passed)
                if support.passed != label:
                    wrong.append(Disagreement(text, label, support.sentences[0].reason))
    return f"{spec}, {time.perf_counter() - started:.0f} s\n{Calibration(labels, verdicts, wrong)}"


if __name__ == "__main__":
    for argument in sys.argv[1:] or sys.exit(__doc__):
        print(measure(argument), flush=True)
