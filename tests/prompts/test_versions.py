import pytest

from trialrun import UsageError, load_system_prompts, prompt, registry, version


@pytest.fixture(autouse=True)
def _empty_registry(monkeypatch):
    monkeypatch.setattr(registry, "_prompts", {})


def register(number):
    def triage() -> str: ...

    triage.__doc__ = f"Version {number}"
    return version(number)(prompt(triage))


def test_the_latest_is_the_highest_number():
    registered = [register(number) for number in ("2.0.0", "10.0.0", "1.0.0", "10.0.0-beta.1")]
    assert registry.get("triage") is registered[1]
    assert registry.get("triage", "2.0.0").render() == "Version 2.0.0"
    assert registry.versions("triage") == ["1.0.0", "2.0.0", "10.0.0-beta.1", "10.0.0"]


def test_the_same_version_twice_is_a_value_error_and_the_first_stays():
    first = register("1.0.0")
    with pytest.raises(ValueError, match="already registered"):
        register("1.0")
    assert registry.get("triage") is first


def test_what_is_not_registered_is_named():
    register("1.0.0")
    with pytest.raises(KeyError, match="Did you mean 'triage'"):
        registry.versions("triag")
    with pytest.raises(UsageError, match=r"no version 2\. It has 1\.0\.0"):
        registry.get("triage", "2")


@pytest.mark.filterwarnings("ignore:.*read as Windows-1252")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_system_prompts_load_however_they_were_saved(tmp_path, encoding):
    for name in ("terse.md", "chatty.TXT", "README.md", "._terse.md", "notes.json"):
        (tmp_path / name).write_bytes("Café {name}\r\nBe kind.\r\n".encode(encoding))
    assert list(load_system_prompts(tmp_path).items()) == [
        (name, "Café {name}\nBe kind.") for name in ("chatty", "terse")
    ]


@pytest.mark.parametrize(
    ("files", "message"),
    [({}, "holds no .md or .txt"), ({"a.md": " \n"}, "it is empty"), ({"a.md": "x", "a.txt": "y"}, "also named 'a'")],
)
def test_a_folder_that_would_test_less_than_it_seems_to_is_refused(tmp_path, files, message):
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(UsageError, match=message):
        load_system_prompts(tmp_path)
