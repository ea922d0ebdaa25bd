import threading
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from selenium.common import WebDriverException

from flowtruth.groundtruth.browser import drive


@pytest.mark.parametrize("error", [WebDriverException(""), TimeoutError(), KeyError("a")])
def test_any_error_stops_its_tab_and_not_the_collecting(error, monkeypatch):
    monkeypatch.setattr(drive, "LINGER_SECONDS", 0)
    browser = Mock(tools=SimpleNamespace(gone=threading.Event()))
    browser.driver.switch_to.window.side_effect = error
    outcome = drive.drive(browser, [Mock(tab=SimpleNamespace(name="wiki"))], None, lambda: False)
    assert outcome.ended == "finished"
    assert [problem.split()[:3] for problem in outcome.problems] == [
        ["tab", "wiki:", type(error).__name__]
    ]
