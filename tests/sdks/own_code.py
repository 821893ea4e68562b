"""A user's own code, once for each SDK and calling style. Each path asks about an order, with a tool where it can.

The tests beside this file copy it into a scratch project.
"""

import os

import pytest

QUESTION = "Where is order 7310?"
USER = [{"role": "user", "content": QUESTION}]
ANSWER = "Order 7310 is in Cork, café ✓"
PATHS = {}


def path(function):
    PATHS[function.__name__] = function
    return function


def variants(*values):
    def register(function):
        for value in values:
            PATHS[f"{function.__name__}-{value}"] = lambda value=value: function(value)

    return register


def locate(order_id: str) -> str:
    """Find an order."""
    return "Cork"


@variants("sync", "async", "stream", "astream")
async def openai_chat(style):
    import openai

    options = {"model": "gpt-5-mini", "messages": USER, "stream": "stream" in style}
    if style.startswith("a"):
        reply = await openai.AsyncOpenAI().chat.completions.create(**options)
        chunks = [chunk async for chunk in reply] if options["stream"] else None
    else:
        reply = openai.OpenAI().chat.completions.create(**options)
        chunks = list(reply) if options["stream"] else None
    return "".join(c.choices[0].delta.content or "" for c in chunks) if chunks else reply.choices[0].message.content


@variants("sync", "async", "stream", "astream")
async def openai_responses(style):
    import openai

    options = {"model": "gpt-5-mini", "input": QUESTION}
    if style == "stream":
        with openai.OpenAI().responses.stream(**options) as stream:
            return stream.get_final_response().output_text
    if style == "astream":
        async with openai.AsyncOpenAI().responses.stream(**options) as stream:
            return (await stream.get_final_response()).output_text
    if style == "async":
        return (await openai.AsyncOpenAI().responses.create(**options)).output_text
    return openai.OpenAI().responses.create(**options).output_text


@path
async def azure():
    import openai

    client = openai.AzureOpenAI(api_version="2024-10-21")
    return client.chat.completions.create(model="prod", messages=USER).choices[0].message.content


@variants("sync", "async", "stream", "astream")
async def anthropic_messages(style):
    import anthropic

    options = {"model": "claude-haiku-5-5", "messages": USER, "max_tokens": 99}
    if style == "stream":
        with anthropic.Anthropic().messages.stream(**options) as stream:
            return "".join(stream.text_stream)
    if style == "astream":
        async with anthropic.AsyncAnthropic().messages.stream(**options) as stream:
            return await stream.get_final_text()
    if style == "async":
        return (await anthropic.AsyncAnthropic().messages.create(**options)).content[0].text
    return anthropic.Anthropic().messages.create(**options).content[0].text


@variants("sync", "async", "stream", "astream")
async def google_genai(style):
    from google import genai

    client = genai.Client()
    options = {"model": "gemini-3.8-flash", "contents": QUESTION, "config": {"tools": [locate]}}
    if style == "stream":
        return "".join(chunk.text or "" for chunk in client.models.generate_content_stream(**options))
    if style == "astream":
        return "".join([chunk.text or "" async for chunk in await client.aio.models.generate_content_stream(**options)])
    if style == "async":
        return (await client.aio.models.generate_content(**options)).text
    return client.models.generate_content(**options).text


@variants("sync", "async", "stream", "generate")
async def ollama_native(style):
    import ollama

    if style == "stream":
        return "".join(part.message.content for part in ollama.Client().chat("llama3", USER, stream=True))
    if style == "async":
        return (await ollama.AsyncClient().chat("llama3", USER)).message.content
    if style == "generate":
        return ollama.Client().generate("llama3", QUESTION).response
    return ollama.Client().chat("llama3", USER).message.content


STYLES = ("sync", "async", "stream", "astream")
PROVIDERS = ("chat", "responses", "anthropic", "google")


@variants(*(f"{provider}-{style}" for provider in PROVIDERS for style in STYLES))
async def langchain(variant):
    from langchain_anthropic import ChatAnthropic
    from langchain_core.messages import ToolMessage
    from langchain_google_genai import ChatGoogleGenerativeAI
    from langchain_openai import ChatOpenAI

    provider, style = variant.split("-")
    model = {
        "chat": lambda: ChatOpenAI(model="gpt-5-mini", use_responses_api=False),
        "responses": lambda: ChatOpenAI(model="gpt-5-mini", use_responses_api=True),
        "anthropic": lambda: ChatAnthropic(model="claude-haiku-5-5"),
        "google": lambda: ChatGoogleGenerativeAI(model="gemini-3.8-flash"),
    }[provider]().bind_tools([locate])

    async def turn(messages):
        if "stream" not in style:
            return model.invoke(messages) if style == "sync" else await model.ainvoke(messages)
        first, *rest = model.stream(messages) if style == "stream" else [c async for c in model.astream(messages)]
        return sum(rest, first)

    asked = await turn(USER)
    (call,) = asked.tool_calls
    return (await turn([*USER, asked, ToolMessage(locate(**call["args"]), tool_call_id=call["id"])])).text


@variants(*(f"{provider}-{style}" for provider in PROVIDERS for style in ("sync", "async", "astream")))
def pydantic_ai(variant):
    from pydantic_ai import Agent

    provider, style = variant.split("-")
    spec = {
        "chat": "openai-chat:gpt-5.4-mini",
        "responses": "openai-responses:gpt-5.4-mini",
        "anthropic": "anthropic:claude-haiku-5-5",
        "google": "google:gemini-3.8-flash",
    }[provider]
    agent = Agent(spec, tools=[locate])

    async def run():
        if style == "async":
            return (await agent.run(QUESTION)).output
        async with agent.run_stream(QUESTION) as result:
            return await result.get_output()

    return agent.run_sync(QUESTION).output if style == "sync" else run()


@variants(*(f"{api}-{style}" for api in ("chat", "responses") for style in ("sync", "async", "astream")))
def agents_sdk(variant):
    import agents
    import openai

    api, style = variant.split("-")
    kind = agents.OpenAIChatCompletionsModel if api == "chat" else agents.OpenAIResponsesModel
    model = kind("gpt-5-mini", openai.AsyncOpenAI())
    agent = agents.Agent(name="desk", instructions="Help.", model=model, tools=[agents.function_tool(locate)])

    async def run():
        if style == "async":
            return (await agents.Runner.run(agent, QUESTION)).final_output
        result = agents.Runner.run_streamed(agent, QUESTION)
        assert [event async for event in result.stream_events()]
        return result.final_output

    return agents.Runner.run_sync(agent, QUESTION).final_output if style == "sync" else run()


@variants(*(f"{provider}-{style}" for provider in ("openai", "anthropic", "gemini") for style in STYLES))
async def litellm_completion(variant):
    import litellm

    provider, style = variant.split("-")
    model, base = {
        "openai": ("openai/gpt-4.1-mini", "OPENAI_BASE_URL"),
        "anthropic": ("anthropic/claude-haiku-4-5", "ANTHROPIC_BASE_URL"),
        "gemini": ("gemini/gemini-3.8-flash", "GOOGLE_GEMINI_BASE_URL"),
    }[provider]
    options = {"model": model, "messages": USER, "stream": "stream" in style, "api_base": os.environ[base]}
    reply = await litellm.acompletion(**options) if style.startswith("a") else litellm.completion(**options)
    if not options["stream"]:
        return reply.choices[0].message.content
    chunks = [chunk async for chunk in reply] if style == "astream" else list(reply)
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks if chunk.choices)


def scripted(request):
    from trialrun import ToolCall

    wants_tool = request.tools and request.messages[-1].role != "tool"
    return ToolCall("locate", {"order_id": "7310"}) if wants_tool else ANSWER


def check(answer, trace):
    assert answer == trace.final_text == ANSWER
    assert trace.messages[-2].text in (QUESTION, "Cork")
    if trace.offered("locate"):
        assert trace.called("locate", order_id="7310")
        assert [call.result for call in trace.tool_calls] == ["Cork"]


# These two frameworks start a loop of their own in their sync form.
BLOCKING = [name for name in PATHS if name.startswith(("pydantic_ai", "agents_sdk")) and name.endswith("-sync")]
AWAITED = [name for name in PATHS if name not in BLOCKING]


@pytest.mark.parametrize("name", AWAITED)
async def test_awaited(name, trace):
    check(await PATHS[name](), trace)


@pytest.mark.parametrize("name", BLOCKING)
def test_blocking(name, trace):
    check(PATHS[name](), trace)
