"""A made-up wire format that shares no field with a real one. This file and a row in `CODECS` are all it needs."""

from trialrun import Message, Tool, ToolCall, Usage
from trialrun._protocols.codec import Codec, Endpoint, Fields, Reply, Request, fragments
from trialrun._protocols.payload import Payload, sse


class Toy(Codec):
    name = "toy"
    endpoints = (Endpoint("/toys/(?P<model>[^/]+)/talk", ("dialogue",)),)
    token_count_path = "/weigh"
    fields = Fields(
        conversation=("dialogue",),
        unmatched=("nonce",),
        call_ids=("ticket",),
        tool_data=("payload",),
        fragments=("says",),
    )
    reply_fields = ("says",)
    end_marker = b"over"

    def output_limit(self, body):
        return body.get("at_most", 0)

    def read_request(self, body):
        messages = [Message(turn["who"], turn["says"]) for turn in body["dialogue"]]
        return Request(body["model"], messages, list(map(Tool, body.get("gadgets", ()))), stream="drip" in body)

    def read_reply(self, body):
        calls = [ToolCall(use["gadget"], use["payload"]) for use in body.get("uses", ())]
        return Reply(Message("assistant", body["says"], calls), usage=Usage(*body["spent"]))

    def write_reply(self, reply, request):
        uses = [{"gadget": call.name, "payload": call.args} for call in reply.message.tool_calls]
        rest = {"uses": uses, "spent": [reply.usage.input_tokens, reply.usage.output_tokens]}
        if not request.stream:
            return Payload("json", {"says": reply.message.text, **rest})
        return sse([*({"says": piece} for piece in fragments(reply.message.text)), {"over": True, **rest}])

    def join_stream(self, events):
        return events[-1] | {"says": "".join(each.get("says", "") for each in events)} if "over" in events[-1] else None
