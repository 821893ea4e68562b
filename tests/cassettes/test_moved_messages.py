"""A miss shows the messages that came or went, and not those that only moved."""

from trialrun._cassettes.misses import describe_difference

ASK, THANKS = {"role": "user", "content": "Reserve one."}, {"role": "user", "content": "Thanks."}
HELLO, DONE = {"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Done."}
CALLS = {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "count", "arguments": "{}"}}]}


def difference(old, new):
    before, after = ({"model": "m", "messages": messages} for messages in (old, new))
    return describe_difference("openai-chat", before, "openai-chat", after)


def test_history_from_another_test_is_named():
    assert difference([ASK], [HELLO, CALLS, ASK]) == [
        "The nearest recording differs in message 1 (user):",
        "  + Hello.",
        "and in message 2 (assistant):",
        "  + count()",
        "The recorded conversation now starts at message 3 (user). If another test left the turns before it, as in a "
        "shared checkpointer or session, give each test its own.",
    ]


def test_a_message_that_came_or_went_is_the_only_difference():
    short, long = [ASK, DONE, THANKS], [HELLO, ASK, DONE, THANKS]
    assert difference(short, long) == ["The nearest recording differs in message 1 (user):", "  + Hello."]
    assert difference(long, short) == ["The nearest recording differs in message 1 (user):", "  - Hello."]


def test_an_edit_beside_a_new_message_is_still_shown():
    lines = difference([ASK, DONE, THANKS], [HELLO, ASK, DONE, {"role": "user", "content": "Bye."}])
    assert [line for line in lines if line.startswith("  ")] == ["  + Hello.", "  + Bye.", "  - Thanks."]
