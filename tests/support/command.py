"""Running the `trialrun` command in this process."""

from click.testing import CliRunner

from trialrun._cli.main import main


def trialrun(*arguments):
    """A traceback is never the right answer, so any exception fails the test."""
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
