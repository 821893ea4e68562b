"""`MCPServer.from_config`, and the names that servers go by."""

import json
import os
import sys

import pytest
from support.servers import BARE

from trialrun import MCPServer, UsageError
from trialrun._core.redaction import redact
from trialrun._runtime.context import configured

KEY = "canary0123456789canary0123"


@pytest.fixture
def read(tmp_path):
    def read(content, at=".mcp.json", name="shop", **options):
        (path := tmp_path / at).parent.mkdir(exist_ok=True)
        text = content if isinstance(content, str | bytes) else json.dumps({"mcpServers": {"shop": content}})
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return MCPServer.from_config(path, name, **options)

    return read


VS_CODE = """{
  // "servers": {"old": {}},
  "inputs": [{"id": "shop-pin", "password": true}, {"id": "mode", "default": "calm"},],
  "servers": {
    /* The shop,
       in Łódź. */
    "shop": {
      "type": "stdio", "command": "node",
      "args": ["${workspaceFolder}${/}s.js", "http://x/*y*/,]", "${env:TEAM}", "${input:mode}", 8,],
      "env": {"PIN": "${input:shop-pin}", "PORT": 80, "GONE": null, "BOTH": "env"},
      "envFile": "${workspaceFolder}/.env",
    },
  },
}"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_vs_codes_file(read, tmp_path, monkeypatch, encoding):
    monkeypatch.setenv("TEAM", "blue")
    monkeypatch.setenv("SHOP_PIN", "4711-0815")
    (tmp_path / ".env").write_bytes('# Ours\r\nexport BOTH=file\r\nCITY="Łódź $X"\r\n'.encode(encoding))
    server = read(VS_CODE.replace("\n", "\r\n").encode(encoding), ".vscode/mcp.json", env={"MORE": "${TEAM}"})
    address = server._entry.address()
    assert address.command == ["node", f"{tmp_path}{os.sep}s.js", "http://x/*y*/,]", "blue", "calm", "8"]
    assert address.settings == {"BOTH": "env", "CITY": "Łódź $X", "PIN": "4711-0815", "PORT": "80", "MORE": "${TEAM}"}
    assert (address.cwd, redact("4711-0815")) == (str(tmp_path), "<<redacted>>")


def test_claude_codes_variables(read, tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", KEY)
    headers = {"Authorization": "Bearer ${SHOP_KEY}", "X-Team": "${UNSET}", "X-Note": "${UNSET:-}$PLAIN"}
    server = read(
        {"type": "http", "url": "${BASE:-https://shop.test}/mcp", "headers": headers}, headers={"x-team": "a"}
    )
    address = server._entry.address()
    assert address.url == "https://shop.test/mcp"
    assert address.settings == {"Authorization": f"Bearer {KEY}", "X-Note": "$PLAIN", "x-team": "a"}
    assert (repr(server), server._trialrun_label(), redact(KEY)) == ("MCPServer('shop')", "shop", "<<redacted>>")
    unset = read({"url": "http://localhost:9", "headers": {"Authorization": "Bearer ${input:the-shops-token}"}})
    with pytest.raises(UsageError, match="input:the-shops-token") as caught:
        unset.connect().__enter__()
    assert redact(str(caught.value)) == str(caught.value)
    args = ["${CLAUDE_PROJECT_DIR:-.}/s.py", "Authorization:${HEADER}", "${UNSET:-${SHOP_KEY}}"]
    server = read({"command": "npx", "args": args, "env": {"HEADER": "x"}})
    assert server._entry.address().command == ["npx", f"{tmp_path}/s.py", "Authorization:${HEADER}", KEY]


def test_other_layouts(read, tmp_path):
    entry = {"shop": {"command": "npx -y shop"}}
    projects = {"mcpServers": {"shop": {"command": "other"}}, "projects": {tmp_path.as_posix(): {"mcpServers": entry}}}
    for layout in (entry, {"mcp": {"servers": entry}}, projects):
        with configured(root=str(tmp_path / "tests")):
            assert read(json.dumps(layout))._entry.address().command == ["npx", "-y", "shop"]


def test_it_runs_with_the_other_options_and_needs_its_variables_only_then(read, monkeypatch):
    entry = {"command": BARE[0], "args": BARE[1:], "env": {"A": "${env:SHOP_A}", "B": "${input:shop-b}"}}
    server = read(entry, ".cursor/mcp.json", descriptions={"echo": "Say it."})
    with pytest.raises(UsageError, match=r"'shop' in .* variables SHOP_A and SHOP_B \(for \$\{input:shop-b\}\)\.$"):
        server.connect().__enter__()
    monkeypatch.setenv("SHOP_A", "a")
    monkeypatch.setenv("SHOP_B", "b")
    with server.connect() as client:
        assert (client.call_tool("getenv", {"text": "B"}).result, client.list_tools()[0].description) == (
            "b",
            "Say it.",
        )


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (f'{{\n// a\n"mcpServers": {{"shop": {{"url": "{KEY}" "a"}}}}}}', "line 3, column 61: this is not valid JSON"),
        ("[]", "has no MCP servers"),
        ('{"servers": {"shops": {}}}', "no server named 'shop'. Did you mean 'shops'?"),
        ({"args": []}, 'either a "command" or a "url"'),
        ({"type": "sse", "url": "http://localhost/sse"}, "'sse', which trialrun does not speak"),
        ({"type": "http", "command": "x"}, "has the type 'http'"),
        ({"command": "x", "args": KEY}, 'a list as its "args"'),
        ({"command": "${command:python.interpreterPath}"}, "which only its editor knows"),
        ({"command": "x", "args": ["${file}", "${0%.*}"]}, "needs the environment variable file."),
        ({"command": "x", "envFile": ".env"}, "has an envFile. Cannot read"),
        ({"url": f"unix:///{KEY}.sock"}, "must be an http or https address"),
        ({"url": "http://localhost:9", "headersHelper": "./sign-in"}, "does not run. Pass headers=."),
    ],
)
def test_a_bad_entry_is_named_without_its_values(read, content, said):
    with pytest.raises(UsageError) as caught:
        read(content).connect().__enter__()
    assert said in str(caught.value)
    assert KEY not in str(caught.value)


@pytest.mark.parametrize(
    ("options", "label"),
    [
        ({"command": [sys.executable, "old.py", "--strict"]}, "old.py-strict"),
        ({"command": ["python3.12", "/shop/v2/server.py", "--port", "50123", "/srv/data"]}, "v2/server.py-port"),
        ({"command": ["python", "server.py"], "cwd": "/shop/v1"}, "v1/server.py"),
        ({"command": ["python", "/opt/elsewhere/server.py"]}, "server.py"),
        ({"command": ["python", "-m", "mcp_server_time"]}, "mcp_server_time"),
        ({"command": ["npx", "-y", "@acme/server-files@2", "/tmp/pytest-of-a/pytest-1/test_a0"]}, "server-files@2"),
        ({"command": ["node", "/a/node_modules/@acme/server-git/dist/index.js"]}, "server-git"),
        ({"url": "http://127.0.0.1:50123/v2/mcp"}, "localhost/v2"),
        ({"url": "https://mcp.shop.test/mcp?key=a"}, "mcp.shop.test"),
    ],
)
def test_a_label_tells_servers_apart_and_is_the_same_on_every_machine(options, label):
    with configured(root="/shop", has_settings=True):
        assert MCPServer(**options)._trialrun_label() == label


@pytest.mark.parametrize(
    "words",
    [
        ["--token", "{}"],
        ["--api-key={}"],
        ["-e", "GITHUB_TOKEN={}"],
        ["--env=GITHUB_TOKEN={}"],
        ["--header", "Authorization: Bearer {}"],
        ["--config", '{{"apiKey": "{}"}}'],
        ["postgres://ada:{}@db/shop"],
        ["https://shop.test/mcp?access_token={}"],
    ],
)
def test_a_secret_in_a_command_is_in_none_of_its_names(words):
    real, dummy = (MCPServer(command=["shop", *(each.format(key) for each in words)]) for key in ("canary-012", "x"))
    assert (repr(real), real._trialrun_label(), real._address.identity()) == (
        repr(dummy),
        dummy._trialrun_label(),
        dummy._address.identity(),
    )
    assert redact("canary-012") == "<<redacted>>"


def test_a_key_with_no_name_is_known_by_its_looks():
    for server in (MCPServer(url=f"https://shop.test/s/{KEY}/mcp"), MCPServer(command=["shop", KEY])):
        assert KEY not in f"{server!r} {server._trialrun_label()} {server._address.identity()} {redact(KEY)}"


def test_a_setting_that_only_looks_like_a_secret_still_counts():
    words = ["shop", "--rev", KEY, f"git+https://shop.test/a@{KEY}", "--max-tokens", "500", "--no-auth", "a"]
    assert MCPServer(command=words)._address.identity() == {"server": " ".join(words)}


@pytest.mark.parametrize("at", [".mcp.json", ".claude-plugin/plugin.json"])
def test_a_plugins_root_is_the_folder_that_holds_its_manifests_folder(read, tmp_path, at):
    server = read({"command": "node", "args": ["${CLAUDE_PLUGIN_ROOT}/s.js"]}, at)
    assert server._entry.address().command == ["node", f"{tmp_path}/s.js"]
