"""Run the installed command as a user would."""

import os
import socket
import subprocess
import sys

COMMAND = [sys.executable, "-m", "chartground"]
# Far more than any command of a test needs, so that only one that hangs gets there.
SLOW_MACHINE_SECONDS = 600


def chartground(*arguments, **options):
    return subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, check=False, **options
    )


def launched(*arguments):
    """The command as two processes under `accelerate launch`, whose --cpu would start only one."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu"]
    command += ["--num_processes=2", "--main_process_ip=127.0.0.1", f"--main_process_port={port}"]
    command += ["-m", "chartground", *map(str, arguments)]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | loopback, **pipes) as launcher:
        try:
            printed = launcher.communicate(timeout=SLOW_MACHINE_SECONDS)
        finally:
            # Killed outright, the launcher would leave its processes running.
            launcher.terminate()
    return subprocess.CompletedProcess(command, launcher.returncode, *printed)


def assert_refused(result, *words):
    """Bad input: exit 2, nothing on standard output, and one message that holds these words."""
    assert result.returncode == 2, result.stderr
    assert not result.stdout
    assert "Traceback" not in result.stderr
    assert result.stderr.count("error: ") == 1
    for word in words:
        assert word in result.stderr
