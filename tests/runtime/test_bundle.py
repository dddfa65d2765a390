import shutil

import pytest

from edgecap_runtime import Captioner, EdgecapError


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("encoder.onnx", lambda data: data[: len(data) // 2], "encoder.onnx is truncated or altered"),
        ("decoder_step.onnx", lambda data: data[:-1] + b"?", "decoder_step.onnx is truncated or altered"),
        ("manifest.json", lambda data: data[:200], "manifest.json is damaged"),
        ("manifest.json", lambda data: data.replace(b'"red"', b'"green"'), "manifest.json is altered"),
        ("manifest.json", lambda _: b'{"format_version": 9, "all": "new"}', "newer edgecap .format 9"),
        ("encoder.onnx", None, "has no encoder.onnx"),
    ],
)
def test_a_damaged_bundle_is_refused(bundle, tmp_path, name, damage, message):
    copy = shutil.copytree(bundle, tmp_path / "copy")
    if damage:
        (copy / name).write_bytes(damage((copy / name).read_bytes()))
    else:
        (copy / name).unlink()
    with pytest.raises(EdgecapError, match=message):
        Captioner.load(copy)


def test_a_missing_bundle_is_not_called_damaged(tmp_path):
    with pytest.raises(EdgecapError, match=r"There is no bundle at|No bundle or checkpoint at"):
        Captioner.load(tmp_path / "se-resnet50")
