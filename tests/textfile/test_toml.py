import tomllib

import pytest

from unseam import UnseamError
from unseam.textfile.decoding import read_text
from unseam.textfile.positions import key_lines
from unseam.textfile.toml import parse_toml, read_toml

# Every whole number is the line that it stands on.
AWKWARD = """a = 1  # b = [
text = '''
[not.a.table]
'''
"quoted.key" . 'x' = 5
list = [
  7, "],#\\"",  # ]
  [8, { deep = 8 }],
  1.5, 1979-05-27 07:32:00,
  10,
]
[[many]]
n = 13
[[many]]
[many.inner]
n = 16
[[many.inner.more]]
n = { m = 18 }"""


def numbers(data, path=()):
    if isinstance(data, dict | list):
        for key, item in data.items() if isinstance(data, dict) else enumerate(data):
            yield from numbers(item, (*path, key))
    elif isinstance(data, int):
        yield path, data


def test_every_value_is_found_on_its_line():
    expected, lines = dict(numbers(tomllib.loads(AWKWARD))), key_lines(AWKWARD)
    assert len(expected) == 9
    assert {path: lines[path] for path in expected} == expected


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_files_are_read_as_they_are_saved(tmp_path, encoding, newline):
    path = tmp_path / "a.toml"
    path.write_bytes(f'Format = 1{newline}NAME =\xa0"café"{newline}'.encode(encoding))
    assert read_toml(path).document(1, "name")["name"].text() == "café"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-32"])
def test_a_file_may_be_mostly_in_another_script(tmp_path, encoding):
    name = "Ускоритель нейронных сетей, первое поколение"
    (path := tmp_path / "a.toml").write_bytes(f'format = 1\nname = "{name}"'.encode(encoding))
    assert read_toml(path).document(1, "name")["name"].text() == name


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format = 1\nsise = 2", 'line 2: there is no key "sise". Did you mean size?'),
        ("format = 1\nzzz = 2", 'line 2: there is no key "zzz". The choices are format, size.'),
        ("format = 1\nsize = [\n1,\ntrue]", "line 4: each item of size must be a whole number"),
        ("format = 1\nsize = -1", "line 2: size must be a whole number, 0 or more, not -1."),
        ("format = 1\nsize = 1\nSize = 2", "line 3: size is given twice."),
        ("format = 1\n\nsize = big", "line 3: not valid TOML"),
        ("format = 1\nsize = [1,\n", "line 2: not valid TOML"),
        ("later = 1\nformat = 2", "line 2: format 2 needs a later Unseam"),
        ("size = 1", "line 1: the file must start with `format = 1`."),
        ("format = 1", "line 1: the key size is missing."),
    ],
)
def test_errors_give_the_line(text, message):
    with pytest.raises(UnseamError) as caught:
        keys = parse_toml(text, "a.toml").document(1, "size", required=["size"])
        for item in keys["size"].items():
            item.integer()
    assert str(caught.value).startswith(f"a.toml, {message}")


def test_unreadable_files_are_refused(tmp_path):
    (tmp_path / "big").write_bytes(b"x" * 11)
    for name, cause in {"big": "too large", "absent": "cannot read", ".": "folder"}.items():
        with pytest.raises(UnseamError, match=cause):
            read_text(tmp_path / name, 10)
    with pytest.raises(UnseamError, match="nested too deeply"):
        parse_toml("a = " + "[" * 5000, "a.toml")


def test_a_whole_number_fits_64_bits():
    values = parse_toml(f"most = {2**63 - 1}\nmore = {10**400}", "chip.toml").entries()
    assert values["most"].integer() == 2**63 - 1
    with pytest.raises(UnseamError, match="line 2: more must be a whole number that fits 64 bits"):
        values["more"].integer()
