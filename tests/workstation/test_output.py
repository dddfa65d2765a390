import shutil

import pytest

from edgecap.cli.output import report
from edgecap.progress import note
from tests.helpers import edgecap

NAME, SHOWN = "a\tb\nc\x1b[2J\x9b\u202e\u2028 é", r"a\tb\nc\x1b[2J\x9b\u202e\u2028 é"


@pytest.mark.parametrize("command", [["caption"], ["find", "a box"]], ids=lambda each: each[0])
def test_a_files_name_cannot_forge_a_row_or_reach_the_terminal(bundle, world, tmp_path, command):
    shutil.copy(world / "photos/red0.png", tmp_path / f"{NAME}.png")
    (tmp_path / f"{NAME}.jpg").touch()
    (tmp_path / f"{NAME}.mov").touch()
    result = edgecap(*command, ".", "--model", bundle, cwd=tmp_path)
    (row,) = result.stdout.splitlines()
    assert row.split("\t")[:-1] == [f"{SHOWN}.png"]
    assert f"{SHOWN}.jpg is empty" in result.stderr
    assert f"{SHOWN}.mov" in result.stderr


def test_notes_and_the_systems_errors_name_a_file_as_text(capsys):
    note(NAME)
    report(PermissionError(13, "Permission denied", NAME))
    noted, reported = capsys.readouterr().err.splitlines()
    assert noted == SHOWN
    assert reported.startswith(f"edgecap: Cannot use {SHOWN}: Permission denied. Check")
