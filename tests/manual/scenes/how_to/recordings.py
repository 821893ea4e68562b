REPLIES = {"Can I send": "Yes, and it is free.", "Are you open": "Yes, we are open."}
