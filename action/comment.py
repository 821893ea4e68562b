"""The Action's second step: create or update one comment on the pull request. It never fails the job."""

import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx2

LONGEST_WAIT_SECONDS = 60


def is_rate_limited(response: httpx2.Response) -> bool:
    """GitHub says so with 403 too, which is otherwise about the token's permissions."""
    return response.status_code == 429 or (response.status_code == 403 and "rate limit" in response.text.lower())


def seconds_to_wait(error: httpx2.HTTPError) -> float | None:
    """Before another try, by GitHub's rules. None if it would fail the same way."""
    if not isinstance(error, httpx2.HTTPStatusError):
        return 1
    response = error.response
    if (asked := response.headers.get("retry-after", "")).isdecimal():
        return int(asked)
    if not is_rate_limited(response):
        return 1 if response.is_server_error else None
    reset = response.headers.get("x-ratelimit-reset", "")
    if response.headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return max(0, int(reset) + 1 - time.time())
    return 60


def comments(github: httpx2.Client, url: str) -> Iterator[dict[str, Any]]:
    page = github.get(url, params={"per_page": 100}).raise_for_status()
    yield from page.json()
    while following := page.links.get("next"):
        page = github.get(following["url"]).raise_for_status()
        yield from page.json()


def is_ours(github: httpx2.Client, comment: dict[str, Any]) -> bool:
    """Anyone can paste the marker. A job's or an app's token is refused when it asks who it is, and posts as a bot."""
    author, me = comment.get("user") or {}, github.get("/user")
    if me.is_server_error or is_rate_limited(me):
        me.raise_for_status()
    return bool(author.get("login") == me.json()["login"] if me.is_success else author.get("type") == "Bot")


def post(github: httpx2.Client, marker: str, text: str) -> None:
    issues = f"/repos/{os.environ['GITHUB_REPOSITORY']}/issues"
    thread = f"{issues}/{os.environ['TRIALRUN_PULL_REQUEST']}/comments"
    body = {"body": f"{marker}\n{text}"}
    for comment in comments(github, thread):
        if (comment.get("body") or "").startswith(marker) and is_ours(github, comment):
            updated = github.patch(f"{issues}/comments/{comment['id']}", json=body)
            # It may have been deleted since it was listed.
            if updated.status_code != 404:
                updated.raise_for_status()
                return
    github.post(thread, json=body).raise_for_status()


def post_with_a_retry(github: httpx2.Client, marker: str, text: str) -> None:
    """An earlier, green comment would be left standing. Starting over finds a comment that was made after all."""
    try:
        post(github, marker, text)
    except httpx2.HTTPError as error:
        if (seconds := seconds_to_wait(error)) is None or seconds > LONGEST_WAIT_SECONDS:
            raise
        time.sleep(seconds)
        post(github, marker, text)


def main() -> None:
    env = os.environ
    marker = f"<!-- trialrun {quote(env['TRIALRUN_COMMENT_ID'], safe='')[:200]} -->"
    run = f"{env['GITHUB_SERVER_URL']}/{env['GITHUB_REPOSITORY']}/actions/runs/{env['GITHUB_RUN_ID']}"
    text = Path(env["TRIALRUN_FOLDER"], "comment.md").read_text(encoding="utf-8") + f"\n[The run and its log]({run})\n"
    headers = {
        "authorization": f"Bearer {env['TRIALRUN_TOKEN']}".strip(),
        "accept": "application/vnd.github+json",
        "x-github-api-version": "2022-11-28",
    }
    try:
        with httpx2.Client(
            base_url=env["GITHUB_API_URL"], headers=headers, timeout=30, follow_redirects=True
        ) as github:
            post_with_a_retry(github, marker, text)
    except httpx2.HTTPStatusError as error:
        status = error.response.status_code
        why = " A fork's token is read-only; other jobs need `pull-requests: write`." if status in (403, 404) else ""
        if is_rate_limited(error.response):
            why = " The token is over a rate limit."
        print(f"::warning::trialrun could not comment (HTTP {status}).{why} The report is in the job summary.")
    except httpx2.HTTPError as error:
        print(f"::warning::trialrun could not reach GitHub ({type(error).__name__}). The report is in the job summary.")


if __name__ == "__main__":
    main()
