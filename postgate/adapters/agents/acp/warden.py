"""Runs an agent, and ends all that it started when it exits, on SIGTERM, or when the gateway dies.

This is a program of its own, so that it outlives a kill -9: warden.py GATEWAY_PID COMMAND...
"""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import threading
import time

import psutil

GRACE_S = 2.0
WATCH_EVERY_S = 0.25
PR_SET_CHILD_SUBREAPER = 36


def main(gateway: int, command: list[str]) -> int:
    if sys.platform == "linux":
        # Processes that detach themselves become our children, where we can still find them.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signal.signal(signal.SIGTERM, _leave)
    try:
        agent = subprocess.Popen(command)
        threading.Thread(target=_watch, args=(gateway,), daemon=True).start()
        while True:
            pid, status = os.wait()
            if pid == agent.pid:
                code = os.waitstatus_to_exitcode(status)
                return code if code >= 0 else 128 - code
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        _end_descendants()


def _leave(number: int, _frame: object) -> None:
    sys.exit(128 + number)


def _watch(gateway: int) -> None:
    while os.getppid() == gateway:
        time.sleep(WATCH_EVERY_S)
    os.kill(os.getpid(), signal.SIGTERM)


def _end_descendants() -> None:
    # The second SIGKILL is for whatever was forked during the first.
    for ending in (signal.SIGTERM, signal.SIGKILL, signal.SIGKILL):
        descendants = psutil.Process().children(recursive=True)
        for process in descendants:
            with contextlib.suppress(psutil.Error):
                process.send_signal(ending)
        psutil.wait_procs(descendants, timeout=GRACE_S)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), sys.argv[2:]))
