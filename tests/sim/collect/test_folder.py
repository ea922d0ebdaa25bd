import pytest

from flowtruth.common.errors import FlowtruthError
from flowtruth.sim.collect.folder import collecting_in


def test_two_cannot_collect_in_one_folder(tmp_path):
    with collecting_in(tmp_path / "out", is_private=False):
        with (
            pytest.raises(FlowtruthError, match="another run"),
            collecting_in(tmp_path / "out", False),
        ):
            pass
        assert (tmp_path / "out").is_dir()
    assert not any(tmp_path.iterdir())
