import json

import numpy as np

from tests.helpers import alsa_file, edgecap, loud_seconds


def run_doctor(*arguments, env):
    result = edgecap("doctor", "--json", *arguments, env=env)
    return result.returncode, {line["check"]: line for line in map(json.loads, result.stdout.splitlines())}


def test_a_healthy_machine_passes_and_speaks(bundle, stream, tmp_path):
    status, found = run_doctor("--model", bundle, "--camera", stream.url, env=alsa_file(tmp_path, tmp_path / "out.raw"))
    assert status == 0
    assert found.keys() >= {"board", "power", "libraries", "gstreamer", "camera", "speech", "java", "bundle"}
    assert found["camera"]["detail"] == "a frame of 128 x 96"
    assert loud_seconds(np.fromfile(tmp_path / "out.raw", np.int16)) > 0.5


def test_every_failure_is_found_in_one_run_and_has_a_fix(tmp_path):
    (tmp_path / "s.toml").write_text('[camera]\nsource = 97\n[controls.keys]\nKEY_PLAI = { tap = "pause" }')
    status, found = run_doctor("--config", tmp_path / "s.toml", env={"PATH": "", "XDG_CACHE_HOME": tmp_path})
    assert status == 1
    fixes = {"camera": "--", "speech": "alsa-utils", "buttons": "evtest", "bundle": "edgecap export", "java": "jre"}
    for check, fix in fixes.items():
        assert found[check]["status"] == ("warn" if check == "java" else "fail")
        assert fix in found[check]["cure"]
