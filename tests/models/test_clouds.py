"""`bedrock:`, `vertex:` and `azure-responses:` send what their makers' SDKs send. All of it goes to loopback."""

import hashlib
import hmac
import re
import sys
from datetime import datetime
from urllib.parse import quote

import anthropic
import boto3
import google.auth
import google.auth.credentials
import google.auth.exceptions
import openai
import pytest
from google import genai
from pydantic import BaseModel
from support.provider import aws_fault
from support.upstream import cassette_at

from trialrun import Agent, Message, Model, ProviderError, ToolCall, UsageError, judge
from trialrun._models import google_credentials
from trialrun._models.providers import Access, parse_spec
from trialrun._models.swaps import Swaps
from trialrun._runtime import aws
from trialrun._runtime.context import configured, current_context

SECRET, SESSION, TOKEN = "made-up-secret-0123456789", "made-up-session-0123456789", "made-up-token-0123456789"
ARN = "arn:aws:bedrock:eu-west-1:123456789012:inference-profile/eu.amazon.nova-pro-v1:0"
CLAUDE = "claude-haiku-4-5@20251001"
SPECS = [f"bedrock:{ARN}", "vertex:gemini-3.8-flash", f"vertex:{CLAUDE}", "azure-responses:prod"]


class GoogleCredentials(google.auth.credentials.Credentials):
    """Real ones would ask Google's servers."""

    refreshes = 0

    def refresh(self, request):
        self.token, self._quota_project_id, self.refreshes = TOKEN, "billed", self.refreshes + 1


@pytest.fixture(autouse=True)
def clouds(provider, monkeypatch, tmp_path):
    variables = {
        "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": provider.url,
        "AWS_CONFIG_FILE": str(tmp_path / "config"),
        "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "credentials"),
        "BOTO_CONFIG": str(tmp_path / "boto"),
        "AWS_REGION": "eu-west-1",
        "AWS_ACCESS_KEY_ID": "AKIAMADEUP",
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_SESSION_TOKEN": SESSION,
        "GOOGLE_VERTEX_BASE_URL": provider.url,
        "GOOGLE_CLOUD_PROJECT": "shop",
        "GOOGLE_CLOUD_LOCATION": "us-east5",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    credentials = GoogleCredentials()
    monkeypatch.setattr(google.auth, "default", lambda **options: (credentials, None))
    google_credentials._default.cache_clear()
    yield credentials
    google_credentials._default.cache_clear()


def forget(monkeypatch, *names):
    for name in names:
        monkeypatch.delenv(name)


def address(spec, api_key=None):
    """Nothing is sent."""
    provider, name = parse_spec(spec)
    return provider.address(Access(None, api_key), {"model": name})


def signed_for(seen, secret=SECRET):
    """The key and scope of a request whose SigV4 signature holds, worked out without botocore."""
    pattern = r"AWS4-HMAC-SHA256 Credential=(\w+)/(\S+), SignedHeaders=(\S+), Signature=(\w+)"
    key_id, scope, names, signature = re.fullmatch(pattern, seen.headers["authorization"]).groups()
    headers = "".join(f"{name}:{seen.headers[name]}\n" for name in names.split(";"))
    request = "\n".join(["POST", quote(seen.path), "", headers, names, hashlib.sha256(seen.content).hexdigest()])
    text = "\n".join(
        ["AWS4-HMAC-SHA256", seen.headers["x-amz-date"], scope, hashlib.sha256(request.encode()).hexdigest()]
    )
    key = f"AWS4{secret}".encode()
    for part in [*scope.split("/"), text]:
        key = hmac.digest(key, part.encode(), "sha256")
    assert key.hex() == signature
    return key_id, scope.partition("/")[2], names


def same(provider, *headers):
    ours, theirs = ((seen.path, seen.body, [seen.headers[name] for name in headers]) for seen in provider.seen)
    assert ours == theirs


class TestBedrock:
    def test_it_sends_and_signs_as_boto3_does(self, provider):
        assert Model(f"bedrock:{ARN}").complete("Café?", system="Rules", max_tokens=9, temperature=0.5) == "echo: Café?"
        boto3.Session(region_name="eu-west-1").client("bedrock-runtime").converse(
            modelId=ARN,
            system=[{"text": "Rules"}],
            messages=[{"role": "user", "content": [{"text": "Café?"}]}],
            inferenceConfig={"maxTokens": 9, "temperature": 0.5},
        )
        same(provider, "content-type", "x-amz-security-token")
        ours, theirs = map(signed_for, provider.seen)
        assert ours == theirs
        assert ours[:2] == ("AKIAMADEUP", "eu-west-1/bedrock/aws4_request")

    def test_a_profile_gives_the_keys_and_the_region(self, provider, monkeypatch, tmp_path):
        forget(monkeypatch, "AWS_REGION", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
        lines = ["[profile shop]", "region = ap-south-1", "aws_access_key_id = SHOP", "aws_secret_access_key = other"]
        (tmp_path / "config").write_text("\n".join(lines))
        monkeypatch.setenv("AWS_PROFILE", "shop")
        Model("bedrock:m").complete("Hi")
        assert signed_for(provider.seen[0], "other")[:2] == ("SHOP", "ap-south-1/bedrock/aws4_request")
        forget(monkeypatch, "AWS_ENDPOINT_URL_BEDROCK_RUNTIME")
        assert address("bedrock:m:0").url == "https://bedrock-runtime.ap-south-1.amazonaws.com/model/m%3A0/converse"

    def test_an_api_key_comes_first_and_needs_no_extra(self, provider, monkeypatch):
        monkeypatch.setitem(sys.modules, "botocore.auth", None)
        Model("bedrock:m", api_key="given").complete("Hi")
        monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "set")
        Model("bedrock:m").complete("Hi")
        assert [seen.headers["authorization"] for seen in provider.seen] == ["Bearer given", "Bearer set"]

    def test_signing_replaces_another_signature_and_takes_the_region_from_the_host(self):
        old = {
            "Authorization": "AWS4-HMAC-SHA256 old",
            "X-Amz-Date": "old",
            "Host": "old",
            "X-Amzn-Bedrock-Trace": "ENABLED",
        }
        headers = aws.signed("POST", "https://vpce-1.bedrock-runtime.us-gov-west-1.vpce.amazonaws.com/", old, b"")
        assert "old" not in str(headers)
        assert "/us-gov-west-1/bedrock/" in headers["authorization"]
        assert "x-amzn-bedrock-trace," in headers["authorization"]

    def test_a_request_that_was_held_is_signed_as_it_leaves(self, provider, monkeypatch):
        days = iter([datetime(2030, 1, 1), datetime(2030, 1, 2)])
        monkeypatch.setattr("botocore.auth.get_current_datetime", lambda: next(days))
        Model("bedrock:m").complete("Hi")
        assert provider.seen[0].headers["x-amz-date"] == "20300102T000000Z"

    def test_a_model_that_takes_no_schema_gets_it_in_the_prompt(self, provider):
        class Ticket(BaseModel):
            team: str

        refusal = aws_fault(400, "ValidationException", "This model doesn't support the outputConfig field.")
        provider.script({"team": "a"}, refusal, {"team": "b"})
        assert Model("bedrock:us.anthropic.claude-haiku-4-5").complete("Hi", returns=Ticket).team == "a"
        assert Model("bedrock:us.amazon.nova-pro-v1:0").complete("Hi", returns=Ticket).team == "b"
        sent = [("outputConfig" in seen.body, "system" in seen.body) for seen in provider.seen]
        assert sent == [(True, False), (True, True), (False, True)]

    def test_throttling_is_retried_and_bad_credentials_stop_the_run(self, provider):
        throttled = aws_fault(429, "ThrottlingException")
        throttled.headers["retry-after-ms"] = "1"
        provider.script(throttled, "Hello", aws_fault(403, "ExpiredTokenException", f"The token {SESSION} is expired"))
        assert Model("bedrock:m").complete("Hi") == "Hello"
        with pytest.raises(ProviderError, match="The token <<redacted>> is expired") as caught:
            Model("bedrock:m").complete("Hi")
        assert "refused the AWS credentials" in caught.value._fatal

    def test_a_spent_quota_holds_for_later_signatures(self, provider):
        provider.script(aws_fault(429, "ThrottlingException", "Too many tokens per day, please wait."))
        for text in ("One", "Two"):
            with pytest.raises(ProviderError, match="quota is spent"):
                Model("bedrock:m").complete(text)
        assert len(provider.seen) == 1


class TestVertex:
    def test_gemini_is_asked_as_googles_sdk_asks(self, provider, clouds):
        Model("vertex:gemini-3.8-flash").complete("Hi", max_tokens=9)
        options = {"project": "shop", "location": "us-east5", "http_options": {"base_url": provider.url}}
        with genai.Client(vertexai=True, credentials=clouds, **options) as client:
            client.models.generate_content(model="gemini-3.8-flash", contents="Hi", config={"max_output_tokens": 9})
        same(provider, "authorization", "x-goog-user-project")
        assert "x-goog-api-key" not in provider.seen[0].headers

    @pytest.mark.parametrize(
        ("name", "kind"), [("pan.png?size=2", "image/png"), ("pan.webp", "image/webp"), ("photo.php", "image/jpeg")]
    )
    def test_an_image_by_its_address_has_the_type_that_vertex_requires(self, provider, name, kind):
        url = f"https://shop.test/{name}"
        image = {"type": "image_url", "image_url": {"url": url}}
        Model("vertex:gemini-3.8-flash").complete(messages=[{"role": "user", "content": [image]}])
        assert provider.seen[0].body["contents"][0]["parts"] == [{"fileData": {"fileUri": url, "mimeType": kind}}]

    @pytest.mark.parametrize("spec", ["vertex:gemini-3.8-flash", "gemini:gemini-3.8-flash"])
    def test_a_message_after_a_tools_result_has_a_turn_of_its_own(self, provider, spec):
        asked = [Message("user", "Refund 7"), Message("assistant", "", [ToolCall("refund", id="a")])]
        Model(spec).complete("Thanks", messages=[*asked, Message("tool", "Done", tool_call_id="a")])
        turns = provider.seen[0].body["contents"][2:]
        assert [[next(iter(part)) for part in turn["parts"]] for turn in turns] == [["functionResponse"], ["text"]]

    def test_with_only_an_api_key_too(self, provider, monkeypatch):
        forget(monkeypatch, "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION")
        monkeypatch.setitem(sys.modules, "trialrun._models.google_credentials", None)
        Model("vertex:gemini-3.8-flash").complete("Hi", max_tokens=9)
        with genai.Client(vertexai=True, http_options={"base_url": provider.url}) as client:
            client.models.generate_content(model="gemini-3.8-flash", contents="Hi", config={"max_output_tokens": 9})
        same(provider, "x-goog-api-key")

    def test_claude_is_asked_as_anthropics_sdk_asks(self, provider, clouds):
        Model(f"vertex:{CLAUDE}").complete("Hi", system="Rules", max_tokens=9)
        client = anthropic.AnthropicVertex(
            region="us-east5", project_id="shop", credentials=clouds, base_url=f"{provider.url}/v1"
        )
        client.messages.create(
            model=CLAUDE,
            system="Rules",
            max_tokens=9,
            messages=[{"role": "user", "content": [{"type": "text", "text": "Hi"}]}],
            extra_body={"anthropic_version": "vertex-2023-10-16"},
        )
        same(provider, "authorization")
        assert clouds.refreshes == 1

    @pytest.mark.parametrize("location", ["global", "eu", "us-east5"])
    def test_the_host_is_the_sdks(self, monkeypatch, location):
        forget(monkeypatch, "GOOGLE_VERTEX_BASE_URL")
        monkeypatch.setenv("CLOUD_ML_REGION", location)
        monkeypatch.setenv("ANTHROPIC_VERTEX_PROJECT_ID", "other")
        post = address(f"vertex:{CLAUDE}", api_key="token")
        assert post.url.startswith(f"{anthropic.AnthropicVertex().base_url}projects/other/locations/{location}/")
        assert post.headers == {"authorization": "Bearer token"}

    @pytest.mark.parametrize(
        ("model", "url"),
        [
            (
                "models/gemini-x",
                "aiplatform.googleapis.com/v1beta1/projects/own/locations/global/publishers/google/models/gemini-x",
            ),
            (
                "projects/1/locations/eu-w1/endpoints/2",
                "eu-w1-aiplatform.googleapis.com/v1beta1/projects/1/locations/eu-w1/endpoints/2",
            ),
        ],
    )
    def test_the_credentials_or_the_name_may_give_the_project(self, monkeypatch, clouds, model, url):
        forget(monkeypatch, "GOOGLE_VERTEX_BASE_URL", "GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION", "GOOGLE_API_KEY")
        monkeypatch.setattr(google.auth, "default", lambda **options: (clouds, "own"))
        assert address(f"vertex:{model}").url == f"https://{url}:generateContent"

    def test_a_swap_cannot_cross_its_two_protocols(self):
        assert Swaps(["vertex:claude-a=vertex:claude-b"]).pairs == [("claude-a", "claude-b")]
        with pytest.raises(UsageError, match="would need another provider"):
            Swaps(["vertex:gemini-a=vertex:claude-b"])


@pytest.mark.parametrize("version", ["v1", "2025-04-01-preview"])
def test_azures_responses_are_asked_as_openais_sdk_asks(provider, monkeypatch, version):
    monkeypatch.setenv("OPENAI_API_VERSION", version)
    assert Model("azure-responses:prod").complete("Hi") == "echo: Hi"
    client = openai.OpenAI(base_url=f"{provider.url}/openai/v1") if version == "v1" else openai.AzureOpenAI()
    client.responses.create(model="prod", input=[{"role": "user", "content": "Hi"}])
    same(provider, *([] if version == "v1" else ["api-key"]))


def no_google_credentials(**options):
    raise google.auth.exceptions.DefaultCredentialsError("Your default credentials were not found. To set up, see")


@pytest.mark.parametrize(
    ("spec", "changes", "error", "message"),
    [
        ("bedrock:m", {"AWS_REGION": ""}, UsageError, "needs a region. Set AWS_REGION"),
        ("bedrock:m", {"AWS_REGION": "Europe (Ireland)"}, UsageError, "is not an AWS region"),
        ("bedrock:m", {"AWS_ACCESS_KEY_ID": ""}, ProviderError, "no AWS credentials to make it with. Run `aws login`"),
        ("bedrock:m", {"AWS_SECRET_ACCESS_KEY": ""}, ProviderError, "missing: AWS_SECRET_ACCESS_KEY"),
        ("bedrock:m", {"AWS_PROFILE": "typo"}, ProviderError, "profile (typo) could not be found"),
        ("bedrock:m", {"botocore.auth": None}, ProviderError, "Install trialrun's [bedrock] extra"),
        ("vertex:gemini", {"GOOGLE_CLOUD_PROJECT": ""}, UsageError, "Set GOOGLE_CLOUD_PROJECT"),
        ("vertex:gemini", {"GOOGLE_CLOUD_LOCATION": "US East"}, UsageError, "is not a Vertex location"),
        (
            "vertex:claude",
            {"google.auth.default": no_google_credentials},
            ProviderError,
            "not found). Run `gcloud auth",
        ),
        ("vertex:claude", {"google.auth.exceptions": None}, ProviderError, "Install trialrun's [vertex] extra"),
        ("azure-responses:m", {"AZURE_OPENAI_ENDPOINT": ""}, UsageError, "Set AZURE_OPENAI_ENDPOINT"),
        ("azure-responses:m", {"AZURE_OPENAI_API_KEY": "", "azure.identity": None}, ProviderError, "[azure] extra"),
    ],
)
def test_what_is_missing_is_named(provider, monkeypatch, spec, changes, error, message):
    for name, value in changes.items():
        if value is None:
            monkeypatch.setitem(sys.modules, name, None)
        else:
            (monkeypatch.setattr if callable(value) else monkeypatch.setenv)(name, value)
    with pytest.raises(error, match=re.escape(message)):
        Model(spec).complete("Hi")
    assert provider.seen == []


@pytest.mark.parametrize("spec", SPECS)
def test_an_agent_and_a_judge_replay_with_no_credentials_extra_or_address(provider, monkeypatch, tmp_path, spec):
    def refund(order: int) -> str:
        """Refunds an order."""
        return "done"

    provider.script(ToolCall("refund", {"order": 7}), "Refunded.", {"reason": "It does.", "verdict": "PASS"})
    for mode in ("auto", "replay"):
        with configured(chosen_mode=mode), cassette_at(tmp_path / "it.json"):
            result = Agent(model=spec, tools=[refund]).run("Refund order 7")
            assert result.called("refund", order=7)
            assert judge(result.final_text, "It confirms the refund.", model=spec)
            current_context().recorder.close(passed=True)
        for name in ("botocore.auth", "google.auth.exceptions", "azure.identity"):
            monkeypatch.setitem(sys.modules, name, None)
        for name in ("AWS_REGION", "AWS_ACCESS_KEY_ID", "GOOGLE_CLOUD_PROJECT", "AZURE_OPENAI_API_KEY"):
            monkeypatch.setenv(name, "")
    assert len(provider.seen) == 3
    assert not re.search("made-up|MADEUP|secret|Signature=", (tmp_path / "it.json").read_text(encoding="utf-8"))
