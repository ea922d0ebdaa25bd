import signal
import subprocess
import sys
from functools import partial

import pytest

SCRIPT = """
import time, polars
from flowtruth.sim import sandbox
sandbox.call(lambda: (print("inside", flush=True), time.sleep(60)))
"""


@pytest.mark.network
def test_ctrl_c_ends_a_sandbox_of_a_script_that_uses_polars():
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job ignores it
    command, pipe = [sys.executable, "-c", SCRIPT], subprocess.PIPE
    with subprocess.Popen(command, preexec_fn=heed, stdout=pipe, stderr=pipe) as script:
        try:
            assert script.stdout.readline() == b"inside\n"
            script.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in script.communicate(timeout=20)[1]
        finally:
            script.kill()
