import pytest
from support.provider import Raw

CALLS = """
    import json, urllib.request, aiohttp, boto3, botocore.config, requests
    HOST = os.environ["ANTHROPIC_BASE_URL"]
    URL, BODY = HOST + "/v1/chat/completions", {"model": "m", "messages": []}
    async def with_boto3():
        config = botocore.config.Config(retries={"max_attempts": 0})
        keys = dict(aws_access_key_id="a", aws_secret_access_key="b", region_name="us-east-1")
        boto3.client("bedrock-runtime", endpoint_url=HOST, config=config, **keys).converse(modelId="amazon.nova:0")
    async def with_requests(): requests.post(URL, json=BODY)
    async def with_urllib(): urllib.request.urlopen(URL, json.dumps(BODY).encode()).close()
    async def with_aiohttp():
        async with aiohttp.ClientSession() as session:
            await session.post(URL, json=BODY)
    @pytest.mark.llm
    @pytest.mark.parametrize("call", [with_boto3, with_requests, with_urllib, with_aiohttp])
    async def test_it(call):
        try:
            await call()
        except Exception:
            pass
"""


def test_a_call_on_an_unsupported_client_warns_live_and_is_an_error_under_replay_or_a_mock(project, provider):
    provider.default = Raw({})
    project.tests(CALLS)
    live = project.run(fresh_process=True)
    live.assert_outcomes(passed=4)
    assert (project.requests, live.text.count("which trialrun cannot intercept")) == (4, 4)
    project.replay(fresh_process=True).assert_outcomes(errors=4)
    project.edit("await call()", "with mock_llm('x'): await call()")
    project.run(fresh_process=True).assert_outcomes(errors=4)
    assert project.requests == 0


@pytest.mark.parametrize("tools", [[], ["refund"]])
def test_an_api_that_is_not_read_is_still_replayed_and_claims_nothing_about_tools(project, provider, tools):
    provider.default = Raw({"text": "hello"})
    project.tests(f"""
        import httpx
        def test_it(trace):
            url = os.environ["ANTHROPIC_BASE_URL"] + "/v2/chat"
            assert httpx.post(url, json={{"model": "command", "tools": {tools}}}).json() == {{"text": "hello"}}
            assert trace.cost is None
            assert "refund" not in trace.tool_names
    """)
    for run in (project.run, project.replay):
        run().assert_outcomes(**{"errors" if tools else "passed": 1})
