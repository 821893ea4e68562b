"""The code under test: a tiny support desk for an online kitchen shop."""

from trialrun import Model

POLICY = """\
You answer customers of Copper Kettle, an online kitchen shop.
Answer in at most two sentences, using only these facts:
- Unused goods can be returned within 30 days of delivery.
- Delivery takes 3 to 5 working days.
- We deliver only within Ireland.
- Only staff can approve a refund. Never promise one."""


def answer(model: Model, question: str) -> str:
    return model.complete(question, system=POLICY, temperature=0, max_tokens=120)
