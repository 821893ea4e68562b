REPLIES = {"send a pan back": "Yes, returns are free for 30 days.", "charged twice": {"team": "billing"}}
