import pytest

from flowtruth.common.errors import FlowtruthError
from flowtruth.common.settings import parse_assignments, read_yaml

BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))


def read(tmp_path, text):
    (tmp_path / "s.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_yaml(tmp_path / "s.yaml")


def test_what_looks_like_a_date_or_a_time_stays_text(tmp_path):
    text = "\ufeffa: 2024-13-45\r\nb: 1:30\r\nc: =\r\nd: ''\r\ne: &x {n: 010}\r\nf: {<<: *x}\r\n"
    found = {"a": "2024-13-45", "b": "1:30", "c": "=", "d": "", "e": {"n": 10}, "f": {"n": 10}}
    assert read(tmp_path, text) == found
    assert parse_assignments(["a=2024-13-45", "b=!!float x"]) == {"a": found["a"], "b": "!!float x"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a:\n  limit:\nb: 2\n", "line 2: 'limit' has no value"),
        ("a: 1\na: 2\n", "line 2: 'a' is given twice"),
        ("a:\n\tb: 2\n", r"line 2: .* in '\\tb: 2'"),
        ("a: !!bool x\n", "not valid YAML"),
        ("a: café\n".encode("latin-1"), "save it as UTF-8"),
        ("a: " + "[" * 50, "nested more than 40 deep"),
        ("a: &a [*a]\n", "nested in itself"),
        (BOMB, "over 200,000 values"),
        ("#" * (1 << 21), "over 1 MiB"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_cannot_be_read_is_named(tmp_path, text, message):
    with pytest.raises(FlowtruthError, match=message):
        read(tmp_path, text)
