import json
import os
import shutil
import sys

import cv2
import pytest

from tests.helpers import describe, edgecap, json_lines, refusal

LIST_IMPORTS = [sys.executable, "-X", "importtime", "-m", "edgecap"]


def test_caption_reports_a_bad_photo_and_does_the_rest(bundle, world, tmp_path):
    for folder, colour in (("[a]", "red"), ("z é", "blue")):
        (tmp_path / "in" / folder).mkdir(parents=True)
        shutil.copy(world / f"photos/{colour}0.png", tmp_path / "in" / folder / "photo.png")
    (tmp_path / "in/empty.jpg").touch()
    result = edgecap("caption", "in", "--model", bundle, "--json", "--attention", "maps", cwd=tmp_path)
    assert "in/empty.jpg is empty" in refusal(result)
    first, second = map(json.loads, result.stdout.splitlines())
    assert list(first) == ["image", "caption", "spoken", "kind", "confidence", "ms"]
    assert list(first.values())[:4] == ["in/[a]/photo.png", describe("red"), "A red box on a grey wall.", "plain"]
    assert second["caption"] == describe("blue")
    red, blue = (cv2.imread(str(tmp_path / f"maps/photo.attention{number}.png")) for number in ("", "-2"))
    assert (red[75, 100].argmax(), blue[75, 100].argmax()) == (2, 0)


def test_a_file_name_that_is_not_utf8_is_printed_as_it_is(bundle, world, tmp_path):
    photo = shutil.copy(world / "photos/red0.png", tmp_path / os.fsdecode(b"caf\xe9.png"))
    result = edgecap("caption", photo, "--model", bundle, env={"PYTHONIOENCODING": "utf-8"}, errors="surrogateescape")
    assert result.stdout == f"{photo}\t{describe('red')}\n"


@pytest.mark.slow
def test_a_checkpoint_is_exported_once_by_a_child_and_again_if_the_copy_is_damaged(checkpoint, world, tmp_path):
    def caption():
        arguments = ["caption", world / "photos/red0.png", "--model", checkpoint, "--json"]
        result = edgecap(*arguments, command=LIST_IMPORTS, env={"XDG_CACHE_HOME": tmp_path})
        assert json_lines(result)[0]["caption"] == describe("red")
        imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
        assert "onnxruntime" in imported
        assert not imported & {"torch", "onnx", "huggingface_hub", "matplotlib"}
        return "Exporting" in result.stderr

    assert [caption(), caption()] == [True, False]
    next(tmp_path.rglob("encoder.onnx")).write_bytes(b"")
    assert caption()


def test_an_unknown_model_lists_the_shipped_ones(world):
    assert "se-resnet50" in refusal(edgecap("caption", world / "photos/red0.png", "--model", "resnet"))
