REPLIES = {"<criterion>": {"reason": "It is.", "verdict": "PASS"}, "send a pan back": "Of course, for 30 days."}
