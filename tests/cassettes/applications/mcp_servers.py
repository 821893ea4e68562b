"""A user's suite on the reference MCP servers. It runs in a git checkout that holds `docs/policy.md`."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from trialrun import Agent, MCPServer

pytestmark = pytest.mark.llm
PROJECT = Path(__file__).parent
FILESYSTEM = Path(sys.prefix) / "node_modules/@modelcontextprotocol/server-filesystem/dist/index.js"


@pytest.fixture(scope="module")
def git():
    with MCPServer(command=[sys.executable, "-m", "mcp_server_git"]).connect() as client:
        yield Agent(mcp_servers=[client])


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    command = ["node", FILESYSTEM, tmp_path_factory.getbasetemp(), PROJECT, Path.home()]
    with MCPServer(command=command).connect() as client:
        yield Agent(mcp_servers=[client])


@pytest.fixture(scope="module")
def clock():
    with MCPServer(command=[sys.executable, "-m", "mcp_server_time", "--local-timezone=UTC"]).connect() as client:
        yield Agent(mcp_servers=[client])


@pytest.fixture
def repo(tmp_path):
    """Its author and date are fixed, as they are part of a commit's hash."""
    commit = {"NAME": "Ada", "EMAIL": "ada@example.com", "DATE": "2026-01-05T09:00:00Z"}
    env = os.environ | {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in commit.items()}
    (tmp_path / "notes.txt").write_text("Buy pans\n", encoding="utf-8")
    for arguments in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "Start the list"]):
        subprocess.run(["git", *arguments], cwd=tmp_path, env=env, check=True, capture_output=True)
    (tmp_path / "notes.txt").write_text("Buy pans\nBuy lids\n", encoding="utf-8")
    return tmp_path


def result_of(agent, request, tool):
    result = agent.run(request)
    assert result.success
    assert result.called(tool)
    assert all(result.tool_calls)
    return result.tool_calls[-1].result


def test_git_status(git, repo):
    assert "notes.txt" in result_of(git, f"Show the git status of {repo}", "git_status")


def test_git_log(git, repo):
    assert "Start the list" in result_of(git, f"Show the git log of {repo}", "git_log")


def test_git_diff(git, repo):
    assert "+Buy lids" in result_of(git, f"Show the unstaged changes in {repo}", "git_diff_unstaged")


def test_git_log_of_the_checkout(git):
    assert "Add the policy" in result_of(git, f"Show the git log of {PROJECT}", "git_log")


def test_read_in_the_project(files):
    assert "30 days" in result_of(files, f"Read the text file {PROJECT / 'docs/policy.md'}", "read_text_file")


def test_list_in_the_home_folder(files):
    (Path.home() / "notes").mkdir(exist_ok=True)
    (Path.home() / "notes/today.txt").touch()
    assert "today.txt" in result_of(files, f"List the directory {Path.home() / 'notes'}", "list_directory")


def test_search(files, tmp_path):
    (tmp_path / "order.txt").touch()
    found = result_of(files, f"Search for files that match *.txt in {tmp_path}", "search_files")
    assert str(tmp_path / "order.txt") in found


def test_write(files, tmp_path):
    result_of(files, f"Write hello to the file {tmp_path / 'out.txt'}", "write_file")
    assert "hello" in (tmp_path / "out.txt").read_text(encoding="utf-8").lower()


def test_allowed_folders(files):
    assert str(Path.home()) in result_of(files, "List the allowed directories", "list_allowed_directories")


def test_file_info(files, tmp_path):
    (tmp_path / "order.txt").write_text("7310", encoding="utf-8")
    assert "size: 4" in result_of(files, f"Get the file info of {tmp_path / 'order.txt'}", "get_file_info")


def test_current_time(clock):
    assert "+09:00" in result_of(clock, "Get the current time in Asia/Tokyo", "get_current_time")
