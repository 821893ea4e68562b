"""The public surface: the reference shows all of it, and what was released stays."""

import re
import runpy
import tomllib
from pathlib import Path

import pytest
import yaml
from griffe import Expr
from packaging.version import Version

from trialrun._plugin import marker, options

ROOT = Path(__file__).parents[2]
SETTINGS = re.findall(r'add(?:ini)?\("(--[a-z-]+|llm_[a-z_]+)"', Path(options.__file__).read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def reference():
    return runpy.run_path(str(ROOT / "docs" / "make_reference.py"))


def offered(reference):
    action = yaml.safe_load((ROOT / "action.yml").read_text(encoding="utf-8"))
    return [
        *reference["surface"](),
        *(f"pytest {name}" for name in SETTINGS),
        *(f"pytest.mark.llm({name}=)" for name in marker._OPTIONS),
        *(f"action {kind} {name}" for kind in ("inputs", "outputs") for name in action[kind]),
        *(f"${name}" for name in reference["VARIABLES"]),
    ]


def test_the_page_is_up_to_date(reference):
    assert reference["PAGE"].read_text(encoding="utf-8") == reference["page"](), "Run docs/make_reference.py"


def test_nothing_that_was_released_is_gone(reference):
    """Add a line to the file for what you make public. Never remove one."""
    released = Path(__file__).with_name("released.txt").read_text(encoding="utf-8").splitlines()
    assert sorted(offered(reference)) == sorted(released)


def test_every_class_that_users_are_handed_is_on_the_page(reference):
    """Its attributes become public as soon as a function returns it, whether or not it can be imported."""
    public = reference["public_objects"]()
    members = [each for owner in public.values() if owner.is_class for each in reference["members_of"](owner).values()]
    types = [each.annotation for each in (*public.values(), *members) if each.is_function or each.is_attribute]
    paths = {
        part.canonical_path
        for each in types
        if isinstance(each, Expr)
        for part in each.iterate()
        if isinstance(part, Expr)
    }
    package = public["Model"].package
    handed = [package[path.removeprefix("trialrun.")] for path in paths if path.startswith("trialrun._")]
    only_passed_on = {"Connecting", "Guard", "Offer"}
    assert {each.name for each in handed if each.is_class} - set(public) == only_passed_on


def test_an_async_form_takes_what_its_sync_form_takes(reference):
    public, signature = reference["public_objects"](), reference["signature"]
    for name in public:
        if f"a{name}" in public:
            assert signature(name, public[f"a{name}"]) == signature(name, public[name])


def test_every_option_is_documented():
    page = (ROOT / "docs/reference/running.md").read_text(encoding="utf-8")
    assert [name for name in (*SETTINGS, *marker._OPTIONS) if f"`{name}" not in page] == []


def test_every_environment_variable_is_documented(reference):
    source = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "src").rglob("*.py"))
    assert {"CI", *re.findall(r'"(TRIALRUN_[A-Z_]+)"', source)} == set(reference["VARIABLES"])


def test_the_lowest_versions_under_test_are_those_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    pins = dict(re.findall(r"^([\w-]+)==(\S+)", (ROOT / "requirements-lowest.txt").read_text(encoding="utf-8"), re.M))
    for declared in project["dependencies"]:
        name, floor = re.match(r"([\w-]+)>=([^,]+)", declared).groups()
        assert (name, Version(pins[name])) == (name, Version(floor))
