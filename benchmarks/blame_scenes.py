"""How often `trialrun blame` is right, for docs/reference/prompt-edits.md.

It runs the real command on a scripted model.

python benchmarks/blame_scenes.py

Each scene is a test whose prompt has 8 edits, at most one of them guilty. No two scenes share an edit.
"""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from loopback_provider import Provider

SCENES, RULES, EDITS = 100, 12, 8
# The chance that a trial passes without the guilty edit, and with it.
MODELS = {
    "Obeys 90% of the time": (0.9, 0.1),
    "Always obeys": (1.0, 0.0),
    "The edit halves a rate of 0.95": (0.95, 0.475),
    "No edit matters, and half the trials pass": (0.5, 0.5),
}
TESTS = """
import json, pathlib, pytest

PROMPTS = json.loads(pathlib.Path(__file__).with_name("prompts.json").read_text())

@pytest.mark.llm(model="openai:gpt-5-mini")
@pytest.mark.parametrize("scene", range(len(PROMPTS)))
def test_scene(llm, scene):
    assert llm.complete(str(scene), system=PROMPTS[scene]) == "right"
"""


def scene(seed: int) -> tuple[str, str, tuple[str, str]]:
    """The old prompt, the new one, and the guilty edit's removed and added text. Edits reword, add or remove."""
    chance = random.Random(seed)

    def words(count: int) -> str:
        return " ".join("".join(chance.choices("abcdefghijklmnopqrstuvwxyz", k=6)) for _ in range(count))

    edited = chance.sample(range(RULES), EDITS)
    pairs = []
    for position in range(RULES):
        rule = f"Always {words(5)}"
        old, new = f"{rule} {words(1)}.", f"{rule} {words(1)}."
        # A removal beside an addition would be one edit.
        kinds = [(old, new), (old, new), (old, "") if seed % 2 else ("", new)]
        pairs.append(chance.choice(kinds) if position in edited else (old, old))
    old_prompt, new_prompt = ("\n".join(filter(None, side)) for side in zip(*pairs, strict=True))
    return old_prompt, new_prompt, pairs[edited[0]]


def measure(provider: Provider, rates: tuple[float, float]) -> str:
    scenes, asked = [scene(seed) for seed in range(SCENES)], Counter()
    chances = [1.0, 0.0]

    def reply(messages: list[dict]) -> str:
        prompt, number = messages[0]["content"], int(messages[1]["content"])
        removed, added = scenes[number][2]
        is_made = added in prompt if added else removed not in prompt
        asked[number, prompt] += 1
        return "right" if random.Random(f"{prompt} {asked[number, prompt]}").random() < chances[is_made] else "wrong"

    provider.reply = reply
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name, "project")
        folder.mkdir()
        environment = os.environ | {"OPENAI_BASE_URL": provider.url, "OPENAI_API_KEY": "k", "TRIALRUN_CACHE_DIR": name}

        def run(*command: str) -> str:
            return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True).stdout

        (folder / "test_scenes.py").write_text(TESTS)
        # The model obeys in these two runs, so that every test passed then and fails now.
        for side in (0, 1):
            (folder / "prompts.json").write_text(json.dumps([each[side] for each in scenes]))
            run(sys.executable, "-m", "pytest", "--llm-mode=auto")
            for command in ("init", "add .", "-c user.name=a -c user.email=a@example.com commit -m old") * (not side):
                run("git", *command.split())
        chances[:] = rates
        asked.clear()
        said = run(sys.executable, "-m", "trialrun", "blame", "--yes", "--json", "found.json")
        found = json.loads((folder / "found.json").read_text())
    print(said.splitlines()[2], file=sys.stderr)
    right, wrong = set(), set()
    for edit in found["edits"]:
        for number in (int(test.partition("[")[2][:-1]) for test in edit["breaks"]):
            is_guilty = rates[0] != rates[1] and (edit["removed"], edit["added"]) == scenes[number][2]
            (right if is_guilty else wrong).add(number)
    calls = [sum(count for (each, _), count in asked.items() if each == number) for number in range(SCENES)]
    return f"{len(right)} | {len(wrong)} | {statistics.fmean(calls):.0f} | {max(calls)}"


if __name__ == "__main__":
    server = Provider()
    print("| Model | Guilty edit named | An innocent one named | Calls, on average | At most |\n|---|---|---|---|---|")
    for model, model_rates in MODELS.items():
        print(f"| {model} | {measure(server, model_rates)} |", flush=True)
