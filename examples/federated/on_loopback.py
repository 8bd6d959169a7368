"""Starts Flower's server and three devices on this machine, runs fashion.py, and kills a device after round 1."""

import argparse
import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def kill(process: subprocess.Popen[str]) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def wait_for(line: str, log: Path, count: int = 1) -> None:
    deadline = time.monotonic() + 120
    while log.read_text().count(line) < count:
        if time.monotonic() > deadline:
            sys.exit(log.read_text())
        time.sleep(0.2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path, help="The ONNX file to write")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as home, contextlib.ExitStack() as stack:
        log = Path(home, "log")
        environment = os.environ | {"FLWR_HOME": home, "FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1"}
        environment["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"

        def start(*words: object, shows: bool = False) -> subprocess.Popen[str]:
            out = subprocess.PIPE if shows else stack.enter_context(log.open("a"))
            process = subprocess.Popen(
                [str(word) for word in words],
                stdout=out,
                stderr=subprocess.STDOUT,
                text=True,
                env=environment,
                start_new_session=True,
            )
            stack.callback(kill, process)
            return process

        # In the field, give these certificates in place of --insecure.
        port = free_port()
        start("flower-superlink", "--insecure", "--disable-runtime-dependency-installation", "--port", port)
        wait_for("startup complete", log)
        devices = [
            start(
                "flower-supernode",
                "--insecure",
                "--superlink",
                f"127.0.0.1:{port}",
                "--port",
                free_port(),
                "--node-config",
                f"device={i}",
            )
            for i in range(3)
        ]
        wait_for("SuperNode ID", log, 3)
        Path(home, "config.toml").write_text(f'[superlink.here]\naddress = "127.0.0.1:{port}"\ninsecure = true\n')
        settings = f"rounds={arguments.rounds} out={json.dumps(str(arguments.out.resolve()))}"
        arguments.out.unlink(missing_ok=True)
        for line in (
            start("flwr", "run", Path(__file__).parent, "here", "--stream", "-c", settings, shows=True).stdout or ()
        ):
            print(line, end="", flush=True)
            if "After round 1," in line:
                kill(devices[0])
                print("Killed device 0.", flush=True)
        if not arguments.out.exists():
            sys.exit(log.read_text())


if __name__ == "__main__":
    main()
