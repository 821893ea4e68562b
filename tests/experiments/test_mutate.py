"""`trialrun mutate`, and how both commands spend, overlap and stop."""

import os
import signal
import subprocess
import sys
import threading

import pytest
from support.frozen import assert_holds_the_findings
from support.provider import fault

from trialrun import ToolCall

ON_MODEL = """
def answer(question):
    return Model("anthropic:claude-haiku-4-5", max_tokens=99, retries=0).complete(question, system=SYSTEM)
"""
# Importing an SDK takes longer than all the rest, so only one test does.
ON_THE_SDK = """
import anthropic

def answer(question):
    blocks, messages = [{"type": "text", "text": SYSTEM}], [{"role": "user", "content": question}]
    create = anthropic.Anthropic().messages.create
    return create(model="claude-haiku-4-5", max_tokens=99, system=blocks, messages=messages).content[0].text
"""
SHOP = """
SYSTEM = "# Rules\\n- Returns take 30 days. Be kind.\\n- Write <b>no</b> HTML."

@pytest.mark.llm
def test_greets():
    assert answer("Hello")

@pytest.mark.llm
def test_returns():
    assert "30 days" in answer("Returns?")
"""


@pytest.fixture
def shop(request, repository, project, provider):
    provider.default = lambda seen: seen.request.messages[0].text
    project.tests(getattr(request, "param", ON_MODEL) + SHOP)
    assert project.run().ret == 0
    return repository


def outcomes(result):
    return [each["outcome"] for each in result.findings["instructions"]]


@pytest.mark.parametrize("shop", [ON_THE_SDK], ids=["sdk"], indirect=True)
def test_it_lists_each_instruction_and_writes_nothing_in_the_project(shop, project, tmp_path_factory):
    project.ini(addopts="-x -n 2 --llm-bless --llm-prune --llm-html=r.html --llm-trace=t.jsonl --junitxml=j.xml")
    page = tmp_path_factory.mktemp("page") / "page.html"
    result = shop.command("mutate", "--yes", "--html", page)
    assert result.stdout.splitlines()[:-3] == [
        "Found 3 instructions in the requests of 2 tests.",
        "mutate runs them live, less one instruction at a time. Their tools really run, with rules removed.",
        "That should take about 6 to 25 model calls and $0.0012 to $0.005 (an estimate).",
        "",
        "In the system prompt:",
        "  guarded     Returns take 30 days.",
        "                by test_it.py::test_returns",
        "  unguarded   Be kind.",
        "  unguarded   Write <b>no</b> HTML.",
        "",
        "3 instructions: 1 guarded, 2 unguarded.",
        "An unguarded rule may be one that the model follows anyway, or one that no test gives it a reason to break.",
    ]
    assert_holds_the_findings("mutate", result.findings)
    assert (result.exit_code, result.requests) == (0, 15)
    assert "<mark>Write &lt;b&gt;no&lt;/b&gt; HTML.</mark>" in page.read_text(encoding="utf-8")


def test_an_outage_is_unmeasured(shop, provider):
    provider.default = lambda seen: fault(503)
    result = shop.command("mutate", "--yes")
    assert (result.exit_code, outcomes(result)) == (75, ["unmeasured"] * 3)


def test_a_budget_of_nothing_spends_nothing(shop):
    result = shop.command("mutate", "--yes", "--budget", "0")
    assert (result.exit_code, result.requests, outcomes(result)) == (1, 0, ["unmeasured"] * 3)
    assert "3 instructions unmeasured: The budget is spent." in result.stdout


def test_what_an_unrecorded_test_might_guard_is_unmeasured(shop, project):
    project.edit('answer("Hello")', 'answer("Hi")')
    assert outcomes(shop.command("mutate", "--yes")) == ["guarded", "unmeasured", "unmeasured"]
    project.edit("Be kind", "Be warm")
    assert shop.command("mutate", "--yes").output == (
        "Error: These tests have no recordings of their present prompts, which mutate starts from. Run pytest first.\n"
    )


def test_pytests_own_complaint_is_shown(shop):
    result = shop.command("mutate", pytest_arguments=["--no-such-flag"])
    assert result.exit_code == 1
    assert "unrecognized arguments: --no-such-flag" in result.output


def test_an_application_that_caches_its_replies_is_unmeasured(repository, project):
    project.tests("""
    import functools

    @functools.cache
    def answer():
        return Model().complete("Hi", system="Be kind. Be brief.")

    @pytest.mark.llm(serial=True)
    def test_it():
        assert answer()
    """)
    project.run()
    result = repository.command("mutate", "--yes")
    assert outcomes(result) == ["unguarded", "unmeasured"]
    assert "It passed without calling the model. Its reply may come from a cache." in result.stdout


def test_only_the_users_own_words_are_removed_and_no_judges(repository, project, provider):
    def model(seen):
        if "<criterion>" in seen.last_text:
            return "PASS" if "Sam" in seen.last_text else "FAIL"
        return ToolCall("load_skill", {"name": "tone"}) if seen.request.messages[-1].role == "user" else seen.last_text

    provider.default = model
    project.write("tone/SKILL.md", "---\nname: tone\ndescription: For any reply.\n---\nSign as Sam.\n")
    project.write("tone/notes.md", "Notes")
    project.tests("""
    @pytest.mark.llm
    def test_it():
        assert judge(Agent(skills=[Skill.from_path("tone")]).run("Hi").final_text, "Is it signed?")
    """)
    assert project.run().ret == 0
    found = repository.command("mutate", "--yes").findings["instructions"]
    assert [(each["place"], each["text"], each["outcome"]) for each in found] == [
        ("the description of the skill tone", "For any reply.", "unguarded"),
        ("the skill tone", "Sign as Sam.", "guarded"),
    ]


RULES = """
@pytest.mark.llm({options})
def test_it(llm):
    assert llm.complete("Hi", system="Be kind. Be brief. Be clear. Be calm.")
"""


@pytest.mark.parametrize(("options", "at_once"), [("", 4), ("serial=True", 1)])
def test_trials_overlap_where_that_is_safe(repository, project, provider, options, at_once):
    project.tests(RULES.format(options=options))
    project.run()
    barrier = threading.Barrier(4)

    def model(seen):
        try:
            barrier.wait(20 if at_once > 1 else 0.3)
        except threading.BrokenBarrierError:
            return "alone"
        return "together"

    provider.default = model
    assert outcomes(repository.command("mutate", "--yes")) == ["unguarded"] * 4
    assert barrier.broken == (at_once == 1)


@pytest.mark.skipif(os.name == "nt", reason="It sends a signal")
def test_after_ctrl_c_no_reply_is_paid_for_twice(shop, provider):
    asked, interrupted, answer = threading.Event(), threading.Event(), provider.default
    provider.default = lambda seen: asked.set() or (interrupted.wait(60) and answer(seen))
    before = len(provider.seen)
    command = [sys.executable, "-m", "trialrun", "mutate", "--yes"]
    # A shell's background job ignores SIGINT, and so would its child.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as child:
        signal.signal(signal.SIGINT, inherited)
        assert asked.wait(60)
        child.send_signal(signal.SIGINT)
        assert any(line.startswith("Stopping once") for line in child.stderr)
        interrupted.set()
        said = child.stdout.read()
    assert child.returncode == 130
    assert "unmeasured: The run was interrupted." in said
    assert outcomes(shop.command("mutate", "--yes")) == ["guarded", "unguarded", "unguarded"]
    assert len(provider.seen) - before == 15


def test_a_graded_set_guards_a_rule_and_blame_traces_its_fall(repository, project, provider):
    provider.default = lambda seen: {"said": seen.request.messages[0].text}
    project.tests("""
    import pydantic

    class Answer(pydantic.BaseModel):
        said: str

    @pytest.mark.llm(min_score=0.8)
    def test_it(llm):
        score(0.9 if "Cite" in llm.complete("Hi", system="Cite the law. Be kind.", returns=Answer).said else 0.1)
    """)
    repository.record_and_commit()
    assert outcomes(repository.command("mutate", "--yes")) == ["guarded", "unguarded"]
    project.edit("Cite the law. Be kind.", "Know the law. Be warm.")
    project.run()
    edits = repository.command("blame", "--yes").findings["edits"]
    assert [(each["added"], len(each["breaks"])) for each in edits] == [("Know the law.", 1), ("Be warm.", 0)]
