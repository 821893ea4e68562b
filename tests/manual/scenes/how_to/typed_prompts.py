REPLIES = {"charged twice": {"team": "billing", "summary": "Charged twice for one order"}}
