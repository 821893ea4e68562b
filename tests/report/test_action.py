"""The Action's own steps, run as a runner would, against a fake of GitHub's API on loopback."""

import json
import os
import re
import runpy
import shutil
import subprocess
import sys
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import httpx2
import pytest
import yaml
from support.provider import fault

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text(encoding="utf-8"))
# As on Enterprise Server, whose API is under a path.
API = "/api/v3"
THREAD = f"{API}/repos/shop/desk/issues/7/comments"
BOT, PERSON = {"login": "github-actions[bot]", "type": "Bot"}, {"login": "someone", "type": "User"}


class GitHub(BaseHTTPRequestHandler):
    def do_GET(self):
        address, comments = urlsplit(self.path), self.server.comments
        if address.path == f"{API}/user":
            return self.send(200, PERSON) if self.server.user is PERSON else self.send(403, {})
        query = parse_qs(address.query)
        size, page = int(query.get("per_page", [30])[0]), int(query.get("page", [1])[0])
        following = f'<{self.server.url}{THREAD}?per_page={size}&page={page + 1}>; rel="next"'
        return self.send(200, comments[(page - 1) * size : page * size], following * (len(comments) > page * size))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))["body"]
        if self.server.refusal or self.headers["authorization"] != "Bearer the-token":
            return self.send(self.server.refusal or 401, {"message": "Resource not accessible by integration"})
        if (self.command, self.path) == ("POST", THREAD):
            self.server.comments.append({"id": len(self.server.comments), "user": self.server.user, "body": body})
        else:
            self.server.comments[int(self.path.removeprefix(f"{API}/repos/shop/desk/issues/comments/"))]["body"] = body
        return self.send(200, {})

    do_PATCH = do_POST

    def send(self, status, data, link=""):
        self.send_response(status)
        self.send_header("link", link)
        self.end_headers()
        self.wfile.write(json.dumps(data).encode())

    def log_message(self, *args):
        pass


@pytest.fixture
def github():
    with HTTPServer(("127.0.0.1", 0), GitHub) as server:
        server.url, server.comments, server.user, server.refusal = (
            f"http://127.0.0.1:{server.server_port}",
            [],
            BOT,
            None,
        )
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def job(project, github, tmp_path):
    project.tests("""
        @pytest.mark.llm(model=Model(retries=0))
        def test_it(llm):
            assert "the-token" not in str(os.environ)
            assert llm.complete("hi") == "echo: hi"
    """)
    summary, outputs = tmp_path / "summary", tmp_path / "outputs"
    runner = {
        "GITHUB_API_URL": github.url + API,
        "GITHUB_SERVER_URL": github.url,
        "GITHUB_ACTION_PATH": str(ROOT),
        "GITHUB_REPOSITORY": "shop/desk",
        "GITHUB_RUN_ID": "1",
        "GITHUB_STEP_SUMMARY": str(summary),
        "GITHUB_OUTPUT": str(outputs),
        "RUNNER_TEMP": str(tmp_path),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTEST_PLUGINS": "trialrun._plugin.entry",
    }

    def run(**inputs):
        """The job's exit status, its log and its summary."""
        inputs = {name: each["default"] for name, each in ACTION["inputs"].items()} | inputs
        known = {
            f"inputs.{name}": value
            for name, value in (inputs | {"python": sys.executable, "token": "the-token"}).items()
        }
        known["github.event.pull_request.number"] = "7"
        summary.write_text("")
        steps = []
        for step in ACTION["runs"]["steps"]:
            env = {name: known[value.strip("${} ")] for name, value in step["env"].items()}
            # Windows would find WSL's bash before the one on the path.
            command = [shutil.which("bash"), "-e", "-c", step["run"]]
            steps.append(
                subprocess.run(
                    command, env=os.environ | runner | env, capture_output=True, errors="replace", check=False
                )
            )
            known |= {
                f"steps.run.outputs.{name}": value
                for name, value in re.findall("(.*?)=(.*)", outputs.read_text("utf-8"))
            }
        assert (steps[1].returncode, steps[1].stderr) == (0, "")
        assert known["steps.run.outputs.exit-status"] == str(steps[0].returncode)
        return steps[0].returncode, "".join(step.stdout for step in steps), summary.read_text(encoding="utf-8")

    return run


@pytest.mark.parametrize("user", [BOT, PERSON])
def test_one_comment_is_kept_up_to_date_behind_pages_of_others(job, github, provider, user):
    pasted = {"user": {"login": "another", "type": "User"}, "body": "<!-- trialrun default -->\nmine"}
    github.comments += [
        {"id": number, **pasted} if number == 5 else {"id": number, "user": None, "body": None} for number in range(230)
    ]
    github.user = user
    assert job()[0] == 0
    assert "1 passed" in github.comments[230]["body"]
    provider.default = "\n::error::pwned"
    status, log, summary = job(args="--llm-mode=live -k 'it or other'")
    assert (status, len(github.comments), github.comments[5]["body"]) == (1, 231, pasted["body"])
    assert "1 failed" in summary
    assert summary in github.comments[230]["body"]
    assert log.index("::stop-commands::") < log.index("::error::pwned")


def test_another_job_has_its_own_comment_and_a_run_with_no_report_is_red(job, github):
    job()
    assert job(**{"comment-id": "nightly -->", "args": "--no-such-flag"})[0] == 4
    assert ["no report" in comment["body"] for comment in github.comments] == [False, True]


@pytest.mark.parametrize(("refusal", "said"), [(403, "A fork's token is read-only"), (502, "HTTP 502")])
def test_a_comment_that_is_refused_changes_no_exit_status(job, github, provider, refusal, said):
    github.refusal, provider.default = refusal, fault(503)
    status, log, summary = job()
    assert (status, said in log, "Every problem was an outage" in summary) == (75, True, True)


LIMITED = "You have exceeded a secondary rate limit."


@pytest.mark.parametrize(
    ("status", "headers", "message", "waits", "said"),
    [
        (403, {"retry-after": "7"}, LIMITED, [7], ""),
        (403, {}, LIMITED, [60], ""),
        (429, {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "1"}, "", [0], ""),
        (403, {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "9" * 10}, LIMITED, [], "over a rate limit"),
        (403, {}, "Resource not accessible by integration", [], "token is read-only"),
        (502, {}, "", [1], ""),
    ],
)
def test_it_tries_again_when_github_says_to(monkeypatch, tmp_path, capsys, status, headers, message, waits, said):
    replies = [httpx2.Response(status, headers=headers, json={"message": message})]
    replies += [httpx2.Response(200, json=[]), httpx2.Response(201)]
    slept = []
    monkeypatch.setattr("time.sleep", slept.append)
    monkeypatch.setattr(
        httpx2, "Client", partial(httpx2.Client, transport=httpx2.MockTransport(lambda _: replies.pop(0)))
    )
    names = ["GITHUB_REPOSITORY", "GITHUB_RUN_ID", "TRIALRUN_COMMENT_ID", "TRIALRUN_PULL_REQUEST", "TRIALRUN_TOKEN"]
    env = dict.fromkeys(names, "1") | dict.fromkeys(["GITHUB_API_URL", "GITHUB_SERVER_URL"], "http://127.0.0.1")
    for name, value in (env | {"TRIALRUN_FOLDER": str(tmp_path)}).items():
        monkeypatch.setenv(name, value)
    (tmp_path / "comment.md").touch()
    runpy.run_path(ROOT / "action/comment.py", run_name="__main__")
    assert (slept, len(replies)) == (waits, 2 if said else 0)
    assert said in capsys.readouterr().out


@pytest.mark.parametrize(("system", "path"), [("Linux", "testsllm"), ("Windows", "tests\\llm")])
def test_args_are_split_as_suits_the_runner(monkeypatch, system, path):
    monkeypatch.setenv("RUNNER_OS", system)
    monkeypatch.setenv("TRIALRUN_ARGS", "tests\\llm \\\n  -k 'a or #b'\n")
    assert runpy.run_path(ROOT / "action/run.py")["arguments_given"]() == [path, "-k", "a or #b"]


def test_it_merges_shards(job, project, github):
    job(args="--llm-shard 1/2 --llm-json shards/1/run.json")
    assert job(merge="shards/*/run.json")[0] == 1
    project.run("--llm-shard=2/2", "--llm-json=shards/2/run.json")
    assert job(merge="shards/*/run.json")[0] == 0
    assert "1 passed" in github.comments[0]["body"]


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_actionlint_accepts_the_action_and_the_manuals_workflows(tmp_path):
    workflows = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/reference/ci.md").read_text(encoding="utf-8"), re.DOTALL)
    assert workflows
    for folder in (".git", ".github/workflows", ".github/actions/trialrun"):
        (tmp_path / folder).mkdir(parents=True)
    shutil.copy(ROOT / "action.yml", tmp_path / ".github/actions/trialrun")
    for number, text in enumerate(workflows):
        local = text.replace("OWNER/trialrun@COMMIT", "./.github/actions/trialrun")
        (tmp_path / f".github/workflows/{number}.yml").write_text(local, encoding="utf-8")
    # actionlint reads only an action's inputs and outputs, so its steps are also checked as a workflow's.
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    as_job = {
        "on": {"workflow_call": {"inputs": inputs}},
        "jobs": {"a": {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"]}},
    }
    (tmp_path / ".github/workflows/steps.yml").write_text(yaml.safe_dump(as_job), encoding="utf-8")
    checked = subprocess.run(["actionlint"], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")
