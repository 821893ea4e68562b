"""Reading skills, and showing them to a model in stages."""

import pytest

from trialrun import Agent, ProviderError, Skill, ToolCall, TrialrunWarning, UsageError, mock_llm

SKILL = "---\nname: refunds\ndescription: Refund rules for Łódź ✓\n---\n\nRead `rules.md` first.\n"
LOAD = ToolCall("load_skill", {"name": "refunds"})


@pytest.fixture
def write(tmp_path):
    def write(text=SKILL, name="SKILL.md"):
        path = tmp_path / "refunds" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / "refunds"

    return write


def find_order() -> str:
    return "found"


def read(path):
    return ToolCall("read_skill_file", {"name": "refunds", "path": path})


def run(folder, *replies, always=False, **options):
    with mock_llm(*replies):
        return Agent(skills=[Skill.from_path(folder, always=always)], tools=[find_order], **options).run("Refund me")


def test_a_link_to_a_missing_file_gets_a_warning(write):
    write("x", "b/żal 1.md")
    links = "[a](./b/żal%201.md) [b](gone.md#top) [c](https://a.test/c.md) `[d](code.md)` [e](../other/SKILL.md)"
    with pytest.warns(TrialrunWarning, match=r"misread it: it links to gone.md, which a model cannot read\.$"):
        Skill.from_path(write(SKILL + links))


def test_the_three_stages_word_for_word(write):
    """Pinned, since all of it is part of recorded requests."""
    for name in ("rules.md", "b/żal.txt", "Z.txt", ".DS_Store", "b/__pycache__/a.pyc", "evals/evals.json"):
        write("30 days\r\nŁódź ✓", name)
    result = run(write(), LOAD, read("./rules.md"), "Done.", system_prompt="Be fair.")
    assert result.messages[0].text == (
        "Be fair.\n\nYou have skills: instructions for particular kinds of task. When a task matches a skill's "
        "description, call load_skill with its name before you go on, then follow what it says.\n\n"
        "<available_skills>\n- refunds: Refund rules for Łódź ✓\n</available_skills>"
    )
    assert [call.result for call in result.tool_calls] == [
        '<skill name="refunds">\nRead `rules.md` first.\n\nFiles that you can read with read_skill_file:\n'
        "- Z.txt\n- b/żal.txt\n- rules.md\n</skill>",
        "30 days\nŁódź ✓",
    ]
    assert [tool.description for tool in result.calls[0].tools[1:]] == [
        "Load the instructions of a skill.",
        "Read a file that comes with a skill. Give the skill's name, and the path as the skill lists it.",
    ]


def test_a_skill_loaded_after_another_tool_call_counts_as_used(write):
    assert run(write(), ToolCall("find_order"), LOAD, "Done.").used_skill("refunds")


def test_a_skill_that_was_only_mentioned_is_not_used(write):
    result = run(write(), ToolCall("load_skill", {"name": "returns"}), "I could use refunds.")
    assert not result.used_skill(Skill.from_path(write()))
    assert result.tool_calls[0].error == "name must be one of: refunds."


def test_a_run_that_stopped_early_never_says_not_used(write):
    assert run(write(), LOAD, max_turns=1).used_skill("refunds")
    with pytest.raises(AssertionError, match=r"stopped early \(max_turns\)"):
        run(write(), ToolCall("find_order"), max_turns=1).used_skill("refunds")
    with pytest.raises(AssertionError, match=r"stopped early \(timeout\)"):
        run(write(), ToolCall("find_order"), timeout=1e-9).used_skill("refunds")
    with mock_llm(ToolCall("find_order"), ProviderError(status=400)) as mock, pytest.raises(ProviderError):
        Agent(skills=[Skill.from_path(write())], tools=[find_order]).run("Refund me")
    with pytest.raises(AssertionError, match=r"cut short \(ProviderError\)"):
        mock.trace.called("load_skill")


@pytest.mark.parametrize(("reply", "is_used"), [(LOAD, True), ("In May.", False)])
def test_one_turn_is_enough_for_a_trigger_test(write, reply, is_used):
    result = run(write(), reply, max_turns=1)
    assert (bool(result.used_skill("refunds")), len(result.calls)) == (is_used, 1)


def test_a_skill_loaded_in_the_history_is_still_in_use(write):
    agent = Agent(skills=[Skill.from_path(write())])
    with mock_llm(LOAD, "Done.", "Again."):
        assert agent.run("And this one", history=agent.run("Refund me")).used_skill("refunds")


def test_a_misspelt_skill_is_an_error(write):
    with pytest.raises(UsageError, match="Did you mean 'refunds'"):
        run(write(), "Done.").used_skill("refund")


def test_always_puts_the_instructions_in_the_system_prompt(write):
    result = run(write(), "Done.", always=True)
    assert result.messages[0].text == '<skill name="refunds">\nRead `rules.md` first.\n</skill>'
    assert result.used_skill("refunds")
    assert not result.offered("load_skill")
    write("30 days", "rules.md")
    assert run(write(), read("rules.md"), "Done.", always=True).tool_calls[0].result == "30 days"


def test_a_skill_that_models_may_not_choose_cannot_pass_a_trigger_test(write):
    result = run(write(SKILL.replace("name:", "disable-model-invocation: true\nname:")), "Done.")
    assert result.messages[0].role == "user"
    with pytest.raises(UsageError, match="disable-model-invocation"):
        result.used_skill("refunds")


@pytest.mark.parametrize("spelling", ["yes", "On", "1"])
def test_nor_can_one_that_claude_code_alone_hides(write, spelling):
    with pytest.warns(TrialrunWarning, match="hides it from Claude Code"):
        result = run(write(SKILL.replace("name:", f"disable-model-invocation: {spelling}\nname:")), "Done.")
    assert result.offered("load_skill")
    with pytest.raises(UsageError, match="a model may not choose it"):
        result.used_skill("refunds")


def test_no_path_leads_outside_the_folder(write, tmp_path):
    for name in ("rules.md", ".env", "evals/evals.json", "../private.txt", "../refunds-old/rules.md"):
        write("private", name)
    folder = write()
    paths = ["../private.txt", "..\\private.txt", str(tmp_path / "private.txt"), "../refunds-old/rules.md"]
    paths += [".env", "evals/evals.json", "", "\0", "link.txt", "up/private.txt", "env.txt", "answers.json"]
    (folder / "env.txt").symlink_to(".env")
    (folder / "answers.json").symlink_to("evals/evals.json")
    (folder / "link.txt").symlink_to(tmp_path / "private.txt")
    (folder / "up").symlink_to(tmp_path, target_is_directory=True)
    result = run(folder, [LOAD, *map(read, paths)], "Done.")
    assert result.tool_calls[0].result.endswith("read_skill_file:\n- rules.md\n</skill>")
    assert all("has no file" in call.error for call in result.tool_calls[1:])


def test_binary_and_huge_files_are_refused(write):
    write(b"\x89PNG\0", "logo.png")
    write("x" * 600_000, "dump.txt")
    errors = [call.error for call in run(write(), [read("logo.png"), read("dump.txt")], "Done.").tool_calls]
    assert errors == ["logo.png is not UTF-8 text.", "dump.txt is too large to read."]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "saved",
    [
        SKILL.encode("utf-8-sig"),
        SKILL.encode("utf-16"),
        SKILL.replace("\n", "\r\n"),
        SKILL.replace("\n", "\r"),
        SKILL.replace("\n", " \n"),
        SKILL.replace("description: ", "license: MIT\nmetadata:\n  version: 1.10\ndescription: >\n  "),
        SKILL.replace("name:", f"compatibility: {'a' * 500}\nallowed-tools: Bash(cut -d, *) Read\nmodel: opus\nname:"),
    ],
)
def test_the_same_skill_however_it_was_saved(write, saved):
    clean = Skill.from_path(write())
    assert Skill.from_path(write(saved) / "SKILL.md") == clean
    assert (clean.name, clean.instructions) == ("refunds", "Read `rules.md` first.")


def test_front_matter_below_the_first_line_gets_a_warning(write):
    with pytest.warns(TrialrunWarning, match="does not start on the first line"):
        assert Skill.from_path(write("\n" + SKILL)).name == "refunds"


def test_rules_in_the_body_stay_there(write):
    assert Skill.from_path(write(SKILL + "---\nname: x\n---\n")).instructions.endswith("first.\n---\nname: x\n---")


@pytest.mark.parametrize(
    ("fields", "description", "said"),
    [
        ('name: refunds\ndescription: Use when: asked "why"\n  or: how', 'Use when: asked "why" or: how', "not valid"),
        ("name: refunds\ndescription: `pdf` files", "`pdf` files", "not valid"),
        ('name: refunds\ndescription: "Refund" or "return": both', '"Refund" or "return": both', "not valid"),
        ("name: refunds\ndescription: Posts to #billing daily", "Posts to", "YAML comment"),
        ("name: no\ndescription: 007", "007", "'no', is not that of its folder"),
        ("name: Refund Rules\ndescription: a", "a", "not lower-case"),
        (f"name: {'a' * 65}\ndescription: a", "a", "longer than 64"),
        (f"name: refunds\ndescription: {'a' * 1025}", "a" * 1025, "longer than 1,024"),
        ("name: refunds\ndescription: b\ndescription: a", "a", "has description twice"),
        *(
            (f"name: refunds\ndescription: a\n{field}", "a", f"misread it: [^;]*{said}[^;]*$")
            for field, said in {
                f"compatibility: {'a' * 501}": "longer than 500",
                "compatibility:": "compatibility is empty",
                "compatibility: [git]": "compatibility is not text",
                "license: {id: MIT}": "license is not text",
                "metadata: v1": "metadata is not a mapping",
                "metadata:\n  tags: [a]": "metadata is not a mapping from keys to text",
                "allowed-tools: Read, Grep": "spaces between the tools",
                "allowed-tools: [Read]": "spaces between the tools",
                "disable-model-invocation: Yes": "hides it from Claude Code, but not from Agent",
                "allowed_tools: Read": "may be a slip for 'allowed-tools'",
                "version: 2\nauthor: Kim": "no field 'version' or 'author'",
            }.items()
        ),
    ],
)
def test_what_breaks_the_specification_loads_with_a_warning(write, fields, description, said):
    with pytest.warns(TrialrunWarning, match=said):
        assert Skill.from_path(write(f"---\n{fields}\n---\nBody")).description == description


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("# Refunds", "must begin with its name and description"),
        ("---\nname: refunds\n", "between two `---` lines"),
        ("---\n---\nBody", "no fields"),
        ("---\nname: refunds\ndescription:\n---", "has no description"),
        ("---\ndescription: a\n---", "has no name"),
        ("---\nname: refunds\ndescription: [TODO]\n---", "Put it in quotes"),
        ("---\nname: refunds\n- a\n---", r"refunds/SKILL.md, line 3"),
        (SKILL.replace("description: ", "description:\xa0"), "no-break space"),
        (SKILL.replace("Łódź ✓", "café").encode("cp1252"), "Save it as UTF-8"),
    ],
)
def test_what_cannot_be_loaded_names_the_fix(write, text, said):
    with pytest.raises(UsageError, match=said):
        Skill.from_path(write(text))


def test_wrong_paths_and_twins(write, tmp_path):
    skill = Skill.from_path(write())
    with pytest.raises(UsageError, match="Did you mean 'refunds'"):
        Skill.from_path(tmp_path / "refund")
    with pytest.raises(UsageError, match="by its own folder: refunds"):
        Skill.from_path(tmp_path)
    with pytest.raises(UsageError, match="Two skills are named 'refunds'"):
        Agent(skills=[skill, skill])
