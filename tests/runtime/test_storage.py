import json
import subprocess
import sys

import msgspec
import pytest

from edgecap_runtime import EdgecapError
from edgecap_runtime.system import storage


class Index(msgspec.Struct):
    format_version: int
    checksums: dict[str, str]


FORMAT = storage.FolderFormat("index.json", Index, 1, "Copy it again.", required=("main",), deferred=("gpu/graph",))


@pytest.mark.parametrize("exchange_flag", [2, -1], ids=["atomic exchange", "exchange unsupported"])
def test_a_folder_is_replaced_whole(tmp_path, monkeypatch, exchange_flag):
    monkeypatch.setattr(storage, "_RENAME_EXCHANGE", exchange_flag)
    for content in (b"old", b"new"):
        storage.write_folder(tmp_path / "out", {"a": content, "b": content})
    assert [path.read_bytes() for path in tmp_path.glob("*/*")] == [b"new", b"new"]


def test_a_folder_with_other_files_is_never_replaced(tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(EdgecapError, match=r"holds other files, such as thesis\.txt"):
        storage.write_folder(tmp_path, {"a": b""})
    assert (tmp_path / "thesis.txt").read_text() == "mine"


def test_every_listed_file_is_verified_but_the_deferred(tmp_path):
    FORMAT.write(tmp_path, {"main": b"1", "heads/toy/weights": b"2", "gpu/graph": b"3"})
    (tmp_path / "gpu/graph").write_bytes(b"?")
    with pytest.raises(EdgecapError, match="graph is truncated or altered"):
        FORMAT.verify(tmp_path, ["gpu/graph"], FORMAT.open(tmp_path).checksums)
    (tmp_path / "heads/toy/weights").write_bytes(b"?")
    with pytest.raises(EdgecapError, match="weights is truncated or altered"):
        FORMAT.open(tmp_path)


def test_only_what_an_earlier_copy_lists_is_replaced(tmp_path):
    FORMAT.write(tmp_path, {"main": b"1", "heads/toy/weights": b"2"})
    FORMAT.write(tmp_path, {"main": b"1", "heads/other": b"2"})
    assert not (tmp_path / "heads/toy").exists()
    (tmp_path / "heads/notes.txt").write_text("mine")
    with pytest.raises(EdgecapError, match=r"such as notes\.txt"):
        FORMAT.write(tmp_path, {"main": b"1"})


@pytest.mark.parametrize("name", ["../beside", "a/../../beside", "/beside", "", "a\0"])
def test_a_listed_name_may_not_leave_the_folder(tmp_path, name):
    with pytest.raises(ValueError, match="not a name inside"):
        FORMAT.write(tmp_path / "out", {"main": b"1", name: b"2"})
    (tmp_path / "index.json").write_text(json.dumps({"format_version": 1, "checksums": {name: "0"}}))
    with pytest.raises(EdgecapError, match="not a name inside"):
        FORMAT.open(tmp_path)


def test_a_killed_writers_draft_goes_with_the_next_write_but_a_live_one_stays(tmp_path):
    code = "import sys, pathlib; from edgecap_runtime.system import storage as s\n"
    code += "s.sync = lambda _: (print(flush=True), sys.stdin.read())\n"
    code += "s.write_folder(pathlib.Path(sys.argv[1]), {'a': b'1'})"
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", code, tmp_path / "first"], stdin=pipe, stdout=pipe) as writer:
        writer.stdout.readline()
        storage.write_file(tmp_path / "second", b"2")
        assert len(list(tmp_path.glob(".first.*.draft/a"))) == 1
        writer.kill()
    storage.write_folder(tmp_path / "third", {"a": b"3"})
    assert sorted(path.name for path in tmp_path.iterdir()) == ["second", "third"]


@pytest.mark.parametrize(
    "write",
    [storage.write_file, storage.write_checksummed, lambda path, content: storage.write_folder(path, {"a": content})],
)
def test_a_cache_that_cannot_be_written_is_named_with_the_way_to_move_it(tmp_path, monkeypatch, write):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (tmp_path / "edgecap").touch()
    with pytest.raises(EdgecapError, match=r"Cannot write .*/edgecap/in/it: .* XDG_CACHE_HOME"):
        write(tmp_path / "edgecap/in/it", b"")
