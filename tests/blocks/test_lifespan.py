import asyncio
import contextvars
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager

from fastapi import FastAPI
from fastapi.testclient import TestClient

from trialrun import Budget, Model, Tracer, mock_llm

MODEL = Model("openai:m")


def app_with(*blocks):
    @asynccontextmanager
    async def lifespan(app):
        with blocks[0], blocks[1]:
            yield

    app = FastAPI(lifespan=lifespan)

    @app.get("/sync")
    def in_a_thread():
        return MODEL.complete("hi")

    @app.get("/pair")
    async def in_a_task():
        with Budget(calls=1) as own:
            await asyncio.wait_for(app.state.barrier.wait(), 30)
            await MODEL.acomplete("hi")
            await app.state.barrier.wait()
        return own.used_calls

    app.state.barrier = asyncio.Barrier(2)
    return app


def test_a_lifespans_blocks_see_its_own_apps_requests_and_nothing_else(tmp_path):
    budget, other, path = Budget(calls=9), Budget(calls=9), tmp_path / "trace.jsonl"
    app, second = app_with(budget, Tracer(path)), app_with(other, Budget(calls=9))
    with mock_llm(lambda call: "ok"):
        with TestClient(app) as client, TestClient(second):
            client.get("/sync")
            MODEL.complete("the test's own")
        TestClient(app).get("/sync")
    assert (budget.used_calls, other.used_calls, len(path.read_text().splitlines())) == (1, 0, 1)


def test_concurrent_requests_keep_their_own_budgets_apart():
    app = app_with(whole := Budget(calls=9), Budget(tokens=900))
    with mock_llm(lambda call: "ok"), TestClient(app) as client, ThreadPoolExecutor(2) as pool:
        assert [reply.json() for reply in pool.map(client.get, ["/pair"] * 2)] == [1, 1]
    assert whole.used_calls == 2


def test_the_lifespan_of_any_other_asgi_app_reaches_all_code():
    async def app(scope, receive, send):
        with Budget(calls=9) as budget:
            contextvars.Context().run(MODEL.complete, "hi")
        return budget.used_calls

    with mock_llm(lambda call: "ok"):
        assert [asyncio.run(app({"type": kind}, None, None)) for kind in ("lifespan", "http")] == [1, 0]
