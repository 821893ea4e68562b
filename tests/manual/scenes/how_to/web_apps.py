import importlib

REPLIES = {"send a pan back": "Yes, returns are free for 30 days."}


def prepare(project, monkeypatch):
    # pytester forgets what a run imported, so each of the page's runs would import it again.
    importlib.import_module("fastapi.testclient")
