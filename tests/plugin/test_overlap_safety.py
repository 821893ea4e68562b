"""Which code is known to be safe to overlap. Each case is a test's module, examined without being run."""

import importlib
import sys
import textwrap
from pathlib import Path

import pytest

import trialrun
from trialrun._plugin.concurrent.reach import Reach
from trialrun._report.overlap import _alone_lines, _lost

APP = """
    import dataclasses, functools, os, random
    from unittest import mock
    from trialrun import Model

    REFUNDS, SETTINGS, tone = [], {"prompt": "Be brief."}, "kind"

    def handle(text):
        if "refund" in Model().complete(text, system=SETTINGS["prompt"]):
            REFUNDS.append(text)
    def answer(text): return Model().complete(text, system=f"{SETTINGS['prompt']} {tone}")
    def configure(**settings): SETTINGS.update(settings)
    def set_tone(new):
        global tone
        tone = new
    def no_mail(): return mock.patch("app.answer")
    def example(): return random.choice("abc")
    def remember(history, text): history.append(text)
    def chat(text, history=[]): history += [text]
    @functools.cache
    def policy(): return Model().complete("Write a policy.")

    @dataclasses.dataclass
    class Bot:
        turns: int = 0
        history: list = dataclasses.field(default_factory=list)
        def say(self, text): self.history.append(answer(text))
        def count(self): self.turns += 1
        def unused(self): os.chdir("..")
    class Registry:
        seen = set()
        def add(self, name): self.seen.add(name)
    BOT = Bot()
"""


@pytest.fixture
def examine(tmp_path, monkeypatch):
    def findings(source):
        (tmp_path / "app.py").write_text(textwrap.dedent(APP), encoding="utf-8")
        prelude = "import os, pytest, app\nfrom pathlib import Path\nfrom trialrun import *\n"
        (tmp_path / "examined.py").write_text(prelude + textwrap.dedent(source), encoding="utf-8")
        monkeypatch.syspath_prepend(tmp_path)
        reach = Reach()
        reach.add(importlib.import_module("examined").test, "test")
        return reach.findings()

    yield findings
    for name in ("app", "examined"):
        sys.modules.pop(name, None)


UNSAFE = {
    "a store of the app": ("def test(): app.handle('x')", "handle changes REFUNDS, which its trials share"),
    "a store that is cleared": ("def test(): app.REFUNDS.clear()", "test changes app.REFUNDS"),
    "a store under another name": ("def test(): mine = app.REFUNDS; mine.append(1)", "share app.REFUNDS"),
    "a store given to a helper": ("def test(): app.remember(app.REFUNDS, 'x')", "remember changes history"),
    "a store inside a new list": ("def test(): both = [app.REFUNDS]; both[0].append(1)", "changes both[0]"),
    "a store's method, handed on": ("def test(): Agent(tools=[app.REFUNDS.append])", "changes app.REFUNDS"),
    "a store's method, set aside": ("add = app.REFUNDS.append\ndef test(): add(1)", "test uses add"),
    "a store's method, by name": ("def test(): getattr(app.REFUNDS, 'append')(1)", "test uses getattr"),
    "a store's special method": ("def test(): app.SETTINGS.__setitem__(1, 2)", "test uses __setitem__"),
    "a notebook": ("SEEN = {}\ndef test(n): SEEN[n] = 1", "test changes SEEN"),
    "settings": ("def test(): app.configure(prompt='x')", "configure changes SETTINGS"),
    "a global that is set": ("def test(): app.set_tone('x')", "set_tone changes the global tone"),
    "a module's attribute": ("def test(): app.tone = 'x'", "test changes app.tone"),
    "a helper's patch": ("def test():\n    with app.no_mail(): pass", "no_mail uses mock.patch"),
    "a patch under another name": ("from unittest.mock import patch as p\ndef test(): p('a.b')", "test uses p"),
    "an import in the body": ("def test():\n    from app import handle as h\n    h('x')", "handle changes REFUNDS"),
    "a module that is not imported yet": ("def test():\n    import later\n    later.go()", "imports later as it runs"),
    "a decorator": ("@app.mock.patch('os.sep')\ndef test(sep): pass", "has a decorator from unittest.mock"),
    "a shared mock": ("app.answer = app.mock.Mock()\ndef test(): app.answer()", "share the Mock in app.answer"),
    "the environment": ("def test(): os.environ['A'] = 'b'", "test changes os.environ"),
    "the working folder": ("def test(): app.Bot().unused()", "Bot.unused uses os.chdir"),
    "random numbers": ("def test(): app.example()", "example uses random.choice"),
    "a shared object's list": ("def test(): app.BOT.say('x')", "changes self.history, and its trials share app.BOT"),
    "a shared object's field": ("def test(): app.BOT.count()", "changes self.turns, and its trials share app.BOT"),
    "a class's attribute": ("def test(): app.Registry().add('x')", "share Registry.seen"),
    "a default argument": ("def test(): app.chat('x')", "share a default argument of chat"),
    "a closure": (
        "def counter(n=0):\n    def count():\n        nonlocal n\n        n += 1\n    return count\ntest = counter()",
        "count changes n",
    ),
    "a cache": ("def test(): app.policy()", "share what the cached app.policy returns"),
    "an iterator": ("REPLIES = iter('ab')\ndef test(): next(REPLIES)", "iterator in REPLIES"),
    "a file by its path": ("OUT = Path('out')\ndef test(): OUT.write_text('x')", "changes the file OUT"),
    "a file that is opened": ("def test(): open('out', 'w')", "test uses open"),
    "a logger's level": ("import logging\ndef test(): logging.getLogger().setLevel(1)", "changes logging.getLogger()"),
    "another library": ("import httpx\ndef test(): httpx.get('x')", "test uses httpx.get"),
    "a shared agent's tool": ("A = Agent(tools=[app.handle])\ndef test(): A.run('x')", "handle changes REFUNDS"),
    "a shared agent's stubs": (
        "A = Agent(tools=stub_tools([Tool('t', parameters={})], []))\ndef test(): A.run('x')",
        "not known to be safe",
    ),
    "a prompt's guard": (
        "@prompt\n@guard(input_validator(app.handle))\ndef say(text: str) -> str: '{text}'\ndef test(): say('x')",
        "handle changes REFUNDS",
    ),
    "a function that pydantic wraps": (
        "import pydantic\nchecked = pydantic.validate_call(app.handle)\ndef test(): checked('x')",
        "not known to be safe",
    ),
    "another library's pydantic model": (
        "import pydantic\nM = pydantic.create_model('Memory', __module__='chains')()\ndef test(): M.save()",
        "share the Memory in M",
    ),
    "a model's validator": (
        "import pydantic\nclass T(pydantic.BaseModel):\n    a: str\n    @pydantic.field_validator('a')\n"
        "    def check(cls, a): app.set_tone(a)\ndef test(): T(a='x')",
        "set_tone changes",
    ),
    "a field's factory": (
        "@app.dataclasses.dataclass\nclass T:\n    a: str = app.dataclasses.field(default_factory=app.example)\n"
        "def test(): T()",
        "example uses random.choice",
    ),
    "a shared budget": ("B = Budget(calls=3)\ndef test():\n    with B: pass", "share the Budget in B"),
    "an MCP server": ("def test(): MCPServer(command=['x'])", "test uses MCPServer"),
    "a shared agent's server": (
        "A = Agent(mcp_servers=[MCPServer(command=['x'])])\ndef test(): A.run('x')",
        "share the MCPServer in A",
    ),
    "a blocked event loop": ("async def test(llm): llm.complete('x')", "the sync complete() in async code"),
    "no source": ("exec(compile('def test(): pass', 'gone.py', 'exec'))", "the source of test cannot be read"),
}
SAFE = {
    "a plain test": "S = 'x' * 13\ndef test(llm, n): assert contains(llm.complete(f'{n}', system=S), f'order {n}')",
    "an async test": """
        import asyncio
        async def test(llm): assert await ajudge((await asyncio.gather(llm.acomplete('a')))[0], 'Fine?')
    """,
    "an app that only reads": "def test(): assert judge(app.answer('x'), os.environ.get('A', os.getenv('B')))",
    "an object of its own": "def test(): bot = app.Bot(); bot.say('x'); bot.count(); bot.turns = 0",
    "a list of its own": "def test(): history = []; app.remember(history, app.answer('x'))",
    "a copy of shared data": "FIRST = [{'a': 1}]\ndef test(): mine = list(FIRST); mine.append(1); mine += FIRST",
    "openai": """
        import json, logging, openai, pydantic
        client, log = openai.OpenAI(api_key="x"), logging.getLogger(__name__)
        TOOLS = [{"type": "function", "function": {"name": "look_up"}}]
        class Ticket(pydantic.BaseModel):
            team: str
            ids: list[str] = pydantic.Field(default_factory=list)
        def turn(messages):
            reply = client.chat.completions.create(model="m", messages=messages, tools=TOOLS).choices[0].message
            messages.append(reply)
            log.info("got %s", reply)
            return json.loads(reply.tool_calls[0].function.arguments)
        def test():
            with pytest.raises(openai.BadRequestError): turn([])
            openai.chat.completions.parse(response_format=Ticket, seed=openai.NOT_GIVEN)
    """,
    "anthropic": """
        import functools
        from anthropic import Anthropic
        @functools.cache
        def client(): return Anthropic()
        def test():
            import re
            with client().messages.stream(model="m") as stream:
                if not re.search("a", "".join(stream.text_stream).replace("b", "c")): pytest.skip()
    """,
    "a shared agent": """
        import enum, typing
        class Size(enum.Enum): BIG = 1
        class Order(typing.NamedTuple): size: Size
        ORDERS = {"1": Order(Size.BIG)}
        def look_up(number: str) -> str: return ORDERS[number].size.name
        DESK = Agent(Model(temperature=0), tools=[look_up])
        def test():
            with mock_llm(ToolCall("look_up", {}), "ok"), Budget(calls=2): assert DESK.run("x").called("look_up")
    """,
    "a read-only MCP server": "def test(): Agent(mcp_servers=[MCPServer(command=['x'], allow_writes=[])])",
    "files that are read": "P = Path(__file__)\ndef test(): P.read_text(); P.open().read(); open(P, 'rb').read()",
    "files of its own": "def test(tmp_path): out = tmp_path / 'a'; out.write_text('x'); open(tmp_path / 'b', 'w')",
    "the project's decorators": """
        import contextlib, functools
        def twice(function):
            @functools.wraps(function)
            def both(*args, **options): options["n"] = 1; return function(*args, **options)
            return both
        @contextlib.contextmanager
        def quietly(): yield
        @twice
        def test(n):
            with quietly(): app.answer(n)
    """,
}


@pytest.mark.parametrize(("source", "reason"), UNSAFE.values(), ids=UNSAFE)
def test_what_is_not_known_to_be_safe_is_named(examine, source, reason):
    findings = examine(source)
    assert reason in findings[0].reason
    assert not any(each.is_final for each in findings)


@pytest.mark.parametrize("source", SAFE.values(), ids=SAFE)
def test_ordinary_tests_are_known_to_be_safe(examine, source):
    assert examine(source) == []


@pytest.mark.parametrize(
    "source",
    [
        "import sqlite3\napp.BOT.db = sqlite3.connect(':memory:')\ndef test(): app.example(); app.BOT.db.execute('')",
        "check = type('Check', (), {'__module__': 'pytest_check.context_manager'})()\ndef test(): check.equal(1, 2)",
        "def test(request): request.getfixturevalue('shop')",
    ],
    ids=["sqlite", "pytest-check", "a late fixture"],
)
def test_some_things_cannot_be_vouched_for(examine, source):
    assert [each.is_final for each in examine(source)].count(True) == 1


def test_the_summary_gives_the_cost_and_offers_the_marker_only_where_it_would_help():
    assert (_lost([2.0] * 16, jobs=8), _lost([9.0, 1.0], jobs=8)) == (28, 1)
    named, advice = _alone_lines([(28, "test_a", "it uses the monkeypatch fixture")])
    assert named == "Not overlapped: test_a, as it uses the monkeypatch fixture. That cost about 28 s."
    assert "llm(overlap=True). You then vouch that no trial changes what another reads" in advice
    hopeless = [(2, "test_b", "it is marked serial=True")] * 11 + [(2, "test_c", "x, so it cannot overlap")]
    assert _alone_lines(hopeless)[10:] == ["Not overlapped: 2 more functions. That cost about 4 s."]


def test_the_demos_case_file_tests_overlap(project):
    demo = Path(trialrun.__file__).parent / "_demo"
    for name in ("emails.csv", "triage.py", "test_triage.py", "support_desk.py", "test_support_desk.py"):
        project.write(name, (demo / name).read_text(encoding="utf-8"))
    project.run("--llm-jobs=8", "-k", "order_ids or test_team or policy", fresh_process=True)
    assert len({test["function"] for test in project.record["tests"]}) == 3
    assert {test["ran_alone"] for test in project.record["tests"]} == {None}
