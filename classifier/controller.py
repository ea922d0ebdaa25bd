"""Runs the Ryu app on os-ken, on loopback, for those who have no controller of their own."""

import os
import signal
import socket
import subprocess
import sys
import threading
from importlib import import_module
from pathlib import Path
from typing import Self

from flowtruth.common.errors import FlowtruthError
from flowtruth.common.system import accepts, python, wait_until

HOST, OPENFLOW_PORT = "127.0.0.1", 6653
RESTART_SECONDS = 0.1
DEFAULT_SOCKET = Path("/run/flowtruth.sock")
RYU_APP = Path(__file__).resolve().with_name("ryu_app.py")


def command(path: Path, port: int = OPENFLOW_PORT) -> list[str]:
    return python("flowtruth.classifier.controller", path, port)


class OwnController:
    """It is started again if it dies, and it ends with us, however we end."""

    def __init__(self, path: Path, port: int) -> None:
        self._path, self._port = path, port
        self._ready, self._done = False, threading.Event()
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._keeper = threading.Thread(target=self._keep, daemon=True)

    def __enter__(self) -> Self:
        if self._path.is_socket() and accepts(self._path):
            raise FlowtruthError(f"a Ryu app already listens at {self._path}; leave out --listen")
        try:
            socket.create_server((HOST, self._port)).close()
        except OSError as error:
            raise FlowtruthError(
                f"--listen {self._port}: {error.strerror}; give a free port"
            ) from None
        self._keeper.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._done.set()
            if self._process:
                self._process.kill()
        self._keeper.join()
        if self._path.is_socket():
            self._path.unlink()

    def wait(self) -> None:
        wait_until(lambda: not self._keeper.is_alive() or accepts(self._path), "the controller")
        if not self._keeper.is_alive():
            raise FlowtruthError(f"the controller did not start; can it listen at {self._path}?")
        self._ready = True

    def _keep(self) -> None:
        """The kernel ends the process when this thread ends."""
        words = ["setpriv", "--pdeathsig", "KILL", *command(self._path, self._port)]
        while True:
            with self._lock:
                if self._done.is_set():
                    return
                self._process = subprocess.Popen(words, start_new_session=True)
            self._process.wait()
            if not self._ready or self._done.wait(RESTART_SECONDS):
                return


def run_apps(app: str, port: str) -> None:
    manager = import_module("os_ken.base.app_manager").AppManager
    import_module("os_ken.controller.controller")  # registers the options below
    listen = ["--ofp-listen-host", HOST, "--ofp-tcp-listen-port", port]
    import_module("os_ken.cfg").CONF(listen, project="os_ken", default_config_files=[])
    apps = ["os_ken.controller.ofp_handler", app]
    runner = threading.Thread(target=manager.run_apps, args=[apps], daemon=True)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # os-ken's threads cannot be asked to stop
    runner.start()
    runner.join()
    os._exit(1)


if __name__ == "__main__":
    os.environ["FLOWTRUTH_SOCKET"] = sys.argv[1]
    run_apps("flowtruth.classifier.ryu_app", sys.argv[2])
