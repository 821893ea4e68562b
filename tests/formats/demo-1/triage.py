"""The code under test: typed prompts that turn an email into a ticket."""

from typing import Literal

from pydantic import BaseModel

from trialrun import guard, input_validator, matches, prompt, version


class Ticket(BaseModel):
    team: Literal["billing", "shipping", "returns"]
    order_ids: list[str]


def has_no_card_number(email: str) -> bool:
    return not matches(email, r"(\d[ -]?){15}\d")


@version("1.0.0")
@prompt
@guard(input_validator(has_no_card_number))
def triage(email: str) -> Ticket:
    """Turn this customer email into a support ticket.

    {email}
    """


@version("2.0.0")
@prompt
@guard(input_validator(has_no_card_number))
def triage(email: str) -> Ticket:  # noqa: F811 (the registry keeps both versions)
    """Turn a customer email into a support ticket.

    The team is "billing" for charges, payments and invoices, "shipping" for late or lost parcels,
    and "returns" for goods to send back.
    Copy each order id from the email, in capitals. If it has none, order_ids is [].

    Email: {email}
    """


@prompt
def summarise(email: str) -> str:
    """Summarise this email in one short sentence that starts with "The customer".

    {email}
    """
