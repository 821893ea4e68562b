REPLIES = {"Shorten this": "Everything that your kitchen needs"}
