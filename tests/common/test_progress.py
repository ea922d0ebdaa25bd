from flowtruth.common import progress as module
from flowtruth.common.progress import progress
from flowtruth.common.system import wait_until


def test_the_job_that_tells_most_is_shown(monkeypatch, capsys):
    monkeypatch.setattr(module, "QUIET_SECONDS", 0)
    monkeypatch.setattr(module, "LOG_EVERY_SECONDS", 0.01)

    def shows(text):
        wait_until(lambda: text in capsys.readouterr().err, text)

    with progress("Whole"), progress("Files", 4) as files, progress("Compiling"):
        shows("Compiling (")
        files.advance()
        shows("Files (25%")
