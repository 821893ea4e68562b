from support.provider import Raw

REPLIES = {
    "billed me twice": {"team": "billing", "order": "12345", "products": ["kettle"]},
    "charged twice": {"team": "billing"},
    "invoice": {"team": "billing"},
    "dented": {"team": "shipping"},
    "post this back": {"team": "returns"},
    "parcel": {"team": "shipping"},
    "address": {"team": "shipping"},
    "Sum up": "The customer paid twice for order 7310.",
}


def embedding(text):
    vector = [0.8, 0.6] if "7310" in text else [1.0, 0.0]
    return Raw({"data": [{"index": 0, "embedding": vector}], "usage": {"prompt_tokens": 9, "total_tokens": 9}})


def prepare(project, monkeypatch):
    usual = project.provider.default
    project.provider.default = lambda seen: (
        embedding(str(seen.body["input"])) if seen.path.endswith("/embeddings") else usual(seen)
    )
