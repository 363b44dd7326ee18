"""Run the installed command as a user would."""

import subprocess
import sys

COMMAND = [sys.executable, "-m", "chartground"]


def chartground(*arguments, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, check=False, **options
    )


def assert_refused(result, *words):
    """Bad input: exit 2, nothing on standard output, and one message that holds these words."""
    assert result.returncode == 2, result.stderr
    assert not result.stdout
    assert "Traceback" not in result.stderr
    assert result.stderr.count("error: ") == 1
    for word in words:
        assert word in result.stderr
