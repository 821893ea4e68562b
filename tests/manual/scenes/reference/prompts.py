REPLIES = {"charged twice": {"team": "billing"}}
