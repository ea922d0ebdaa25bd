"""Starts the browser once, as `collect` would, with no network."""

from flowtruth.common.errors import RunError
from flowtruth.groundtruth.browser.chromium import Launch, Programs, is_finished, start_chromium
from flowtruth.groundtruth.browser.files import NET_LOG
from flowtruth.sim.collect import lab


def try_browser(programs: Programs) -> tuple[str, bool]:
    """Its version, and whether it has its sandbox. Needs root."""

    def attempt() -> tuple[str, bool]:
        lab.close_network()
        with lab.private_folder() as home:
            arguments = ["--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server"]
            user = lab.as_browser_user()
            launch = Launch(programs, home, arguments, closed_network=True, as_user=user)
            with start_chromium(launch) as browser:
                found = browser.version, browser.sandboxed
            if not is_finished(home / NET_LOG):
                raise RunError(f"{programs.browser} started, but wrote no NetLog")
            return found

    return lab.in_own_thread(attempt)
