import os

import pytest

from flowtruth.common.errors import FlowtruthError
from flowtruth.common.files import atomic, check_format_version, check_output, write_text


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "out.txt"
    path.write_text("old")
    with pytest.raises(ZeroDivisionError), atomic(path) as partial:
        partial.write_text("half")
        _ = 1 / 0
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("out.txt", "old")]


def test_a_device_is_never_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(FlowtruthError, match="pipe"):
        write_text(tmp_path / "pipe", "text")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give files away")
def test_output_under_sudo_belongs_to_the_caller(tmp_path, monkeypatch):
    monkeypatch.setenv("SUDO_UID", "1234")
    monkeypatch.setenv("SUDO_GID", "2345")
    write_text(tmp_path / "a" / "b" / "out.txt", "text")
    assert {(p.stat().st_uid, p.stat().st_gid) for p in tmp_path.rglob("*")} == {(1234, 2345)}
    assert tmp_path.stat().st_uid == 0


def test_a_newer_format_is_refused(tmp_path):
    with pytest.raises(FlowtruthError, match="upgrade"):
        check_format_version(tmp_path, 2, supported=1)


def test_an_input_is_not_written_over_under_any_name(tmp_path):
    source = tmp_path / "in" / "a.csv"
    write_text(source, "text")
    (tmp_path / "soft.csv").symlink_to(source)
    (tmp_path / "hard.csv").hardlink_to(source)
    for name in ("in/a.csv", "in/../in/a.csv", "soft.csv", "hard.csv", "in"):
        with pytest.raises(FlowtruthError, match="would replace the input"):
            check_output(tmp_path / name, [None, str(source)])
    write_text(tmp_path / "in" / "earlier.csv", "text")
    check_output(tmp_path / "in" / "earlier.csv", [source, source.parent])


def test_a_data_set_s_files_are_not_written_over(tmp_path):
    write_text(tmp_path / "manifest.json", '{"checksums": {"packets.parquet": ""}}')
    for name in ("packets.parquet", "mine.parquet"):
        write_text(tmp_path / name, "text")
    check_output(tmp_path / "mine.parquet", [])
    for name in ("packets.parquet", "manifest.json"):
        with pytest.raises(FlowtruthError, match="belongs to a data set"):
            check_output(tmp_path / name, [])
    with pytest.raises(FlowtruthError, match="cannot write in"):
        check_output(tmp_path / "mine.parquet" / "below" / "x.csv", [])
