"""Runs the `stereo` command as two processes on the loopback interface."""

import os
import socket
import subprocess
import sys


def on_two_processes(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    launch = ["--nproc-per-node", 2, "--master-addr", "127.0.0.1", "--master-port", port]
    command = [sys.executable, "-m", "torch.distributed.run", *launch, "-m", "stereo", *arguments]
    loopback = {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
    return subprocess.run(
        list(map(str, command)), env=os.environ | loopback, capture_output=True, text=True
    )
