REPLIES = {"your own fault": {"reason": "It blames.", "verdict": "FAIL"}}
