REPLIES = {"send a pan back": "Of course, for 30 days."}


def prepare(project, monkeypatch):
    for name in ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "GOOGLE_VERTEX_BASE_URL"):
        monkeypatch.setenv(name, project.provider.url)
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "made-up")
