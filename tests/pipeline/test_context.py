import contextvars
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from trialrun import Budget, step
from trialrun._runtime.context import (
    ConcurrentTrial,
    begin_fixture_setup,
    close_concurrent_trial,
    current_context,
    end_fixture_setup,
    enter_concurrent_trial,
    owned_by,
)
from trialrun._runtime.journal import Journal


def elsewhere():
    """As code sees it that inherited nothing, such as a server's task."""
    return contextvars.Context().run(current_context)


def in_a_new_thread():
    seen = []
    thread = threading.Thread(target=lambda: seen.append(current_context()))
    thread.start()
    thread.join()
    return seen[0]


def test_an_owner_reaches_all_code_and_a_scope_only_what_it_starts(journal):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        with Budget(calls=1) as budget, step(agent="desk"):
            for context in (in_a_new_thread(), pool.submit(current_context).result()):
                assert (context.journal, context.budgets, context.labels.agent) == (journal, (budget,), "desk")
            assert (elsewhere().journal, elsewhere().budgets, elsewhere().labels) == (journal, (), None)
        assert pool.submit(current_context).result().budgets == ()


def test_a_block_ends_also_for_a_task_that_inherited_it_and_in_any_order():
    outer, inner = owned_by(journal=Journal()), owned_by(journal=(second := Journal()))
    task = contextvars.copy_context()
    outer.close()
    assert task.run(current_context).journal is second
    contextvars.Context().run(inner.close)
    assert not task.run(current_context).is_listening


def test_a_concurrent_trial_gets_no_owner_that_another_opened(journal):
    trial, task = ConcurrentTrial(journal), contextvars.copy_context()
    task.run(enter_concurrent_trial, trial)
    with owned_by(journal=Journal(), mock=object()):
        for context in (task.run(current_context), task.run(in_a_new_thread)):
            assert (context.journal, context.mock, context.concurrent_trial) == (journal, None, trial)
    close_concurrent_trial(trial)
    assert task.run(current_context).concurrent_trial is None


def test_the_innermost_step_of_fixtures_wins_where_only_the_outer_was_inherited():
    with ExitStack() as fixtures:
        begin_fixture_setup()
        fixtures.enter_context(step(agent="outer"))
        task = contextvars.copy_context()
        fixtures.enter_context(step(agent="inner"))
        end_fixture_setup()
        assert task.run(current_context).labels.agent == "inner"
