"""The scripted model behind the manual's examples that route emails to teams."""

_WORDS = {"billing": ("charged", "invoice", "card"), "shipping": ("parcel", "address", "dented")}


def team_for(seen):
    """It takes a dented pan for a matter of shipping, and knows where refunds go only if the prompt says so."""
    email, knows_refunds = seen.last_text, "Refunds go to billing" in seen.request.messages[0].text
    if knows_refunds and ("refund" in email or "owe me" in email):
        return "billing"
    return next((team for team, words in _WORDS.items() if any(word in email for word in words)), "returns")
