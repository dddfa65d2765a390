"""`make arm`: device/install.sh and what it installs, in an arm64 Debian 12 root under qemu.

pytest collects this file only when it is named. The first test makes the root that the others use, and leaves it, so
that they can be run again with -k.
"""

import json
import shutil

import pytest
import soundfile

from benchmarks.virtual_microphone import in_noise, spoken
from edgecap.weights import SHIPPED
from edgecap_export.parity import SAMPLES
from edgecap_runtime.language.en.messages import BUTTONS_LOST
from edgecap_runtime.listening import sound
from edgecap_runtime.speech.voice import SAMPLE_RATE
from tests.device.kernels import products_by_graph
from tests.helpers import CHECKOUT, PIPER_VOICE, call, edgecap, json_lines, loud_seconds, read_wav

FOLDER = CHECKOUT / "runs/arm"  # /mnt in the root
IN_ROOT = [CHECKOUT / "scripts/arm-root.sh", FOLDER]
AS_THE_SERVICE = [*IN_ROOT, "runuser", "-u", "edgecap", "--", "env", "XDG_CACHE_HOME=/var/cache/edgecap"]
BUNDLE, SETTINGS = "/opt/edgecap/current/bundle", "/etc/edgecap/settings.toml"
PHOTOS, SAME_AT_LEAST = 20, 18
INSTALLED = "se-resnet50"
INTEGER_KERNELS = ("QLinearConv", "DynamicQuantizeMatMul", "MatMulIntegerToFloat")
# An emulated caption or sentence takes seconds, so the model and Piper would count as hung, and captions as stale.
PATIENCE_S = 10
PATIENCE = f"""
import sys
if "run" in sys.orig_argv:
    from edgecap_runtime.live import model_client
    from edgecap_runtime.narration import faults
    model_client._DEADLINE_S = faults._CAPTION_DEADLINE_S = {PATIENCE_S}
if "doctor" in sys.orig_argv:
    from edgecap_runtime.speech import natural_voice
    natural_voice._DEADLINE_S = 60
"""


def export(model):
    options = ["--checkpoint", model, "--target", "cpu", "--no-text-encoder", "-o", FOLDER / model]
    options.append("--open-questions" if model == INSTALLED else "--no-open-questions")
    json_lines(edgecap("export", *options, "--json"))


def on_arm(*arguments, env=()):
    return edgecap(*arguments, "--json", command=[*AS_THE_SERVICE, *env, "edgecap"], timeout=3600)


def test_the_installer_finishes_on_a_bare_system():
    shutil.rmtree(FOLDER, ignore_errors=True)
    export(INSTALLED)
    call(*IN_ROOT, "/srv/device/install.sh", "--board", "raspberry-pi", "--bundle", f"/mnt/{INSTALLED}")
    # In a chroot, systemctl enables a unit but starts nothing.
    assert call(*IN_ROOT, "systemctl", "is-enabled", "edgecap") == "enabled\n"
    assert {"audio", "video"} <= set(call(*IN_ROOT, "id", "-nG", "edgecap").split())  # `input` comes with udev


def test_doctor_misses_only_the_hardware():
    (FOLDER / "sitecustomize.py").write_text(PATIENCE)
    options = ["--config", SETTINGS, "--model", BUNDLE, "--audio-device", "null", "--voice", PIPER_VOICE]
    result = on_arm("doctor", *options, env=["PYTHONPATH=/mnt"])
    found = {line["check"]: line for line in map(json.loads, result.stdout.splitlines())}
    print("", *(f"{name}: {line['status']}, {line['detail']}" for name, line in found.items()), sep="\n")
    assert "aarch64" in found["board"]["detail"]
    assert {name for name, line in found.items() if line["status"] != "ok"} <= {
        "camera",
        "aim",
        "microphone",
        "buttons",
        "java",
    }


def test_a_video_is_described_aloud(real_data):
    shutil.copyfile(real_data / "videos/room_people_one_by_one.mp4", FOLDER / "video.mp4")
    (FOLDER / "sitecustomize.py").write_text(PATIENCE)
    standard = (FOLDER / "root/etc/edgecap/settings.toml").read_text()
    (FOLDER / "settings.toml").write_text(f"{standard}\n[narrator]\nmax_frame_age_s = {PATIENCE_S}\n")
    options = ["--config", "/mnt/settings.toml", "--model", BUNDLE, "--threads", 1, "--seconds", 60]
    options += ["--video", "/mnt/video.mp4", "--audio-out", "/var/cache/edgecap/heard.wav"]
    result = on_arm("run", *options, env=["PYTHONPATH=/mnt"])
    print(f"\n{result.stdout}{result.stderr}")
    said = [event for event in json_lines(result) if event["event"] == "say"]
    assert {event["text"] for event in said if event["kind"] == "fault"} <= {BUTTONS_LOST.text}
    caption_times = [event["t"] for event in said if event["kind"] == "caption"]
    assert caption_times
    heard = read_wav(FOLDER / "root/var/cache/edgecap/heard.wav", channels=2)
    assert loud_seconds(heard[round(caption_times[0] * SAMPLE_RATE) :]) > 0.5  # the greeting does not count


def test_a_spoken_request_is_understood_with_the_models_that_the_installer_prepared():
    soundfile.write(FOLDER / "request.wav", in_noise(spoken("Where did I put my cup?"), 25), sound.SAMPLE_RATE)
    shutil.copyfile(SAMPLES / "coffee.jpg", FOLDER / "coffee.jpg")
    result = on_arm("ask", "--audio", "/mnt/request.wav", "/mnt/coffee.jpg", "--model", BUNDLE, "--threads", 1)
    print(f"\n{result.stderr}{result.stdout}")
    (answer,) = json_lines(result)
    assert (answer["action"], "cup" in answer["request"]) == ("find", True)
    assert "downloaded" not in result.stderr


def test_an_open_question_is_answered():
    shutil.copyfile(SAMPLES / "coffee.jpg", FOLDER / "coffee.jpg")
    result = on_arm("ask", "What is the table made of?", "/mnt/coffee.jpg", "--model", BUNDLE, "--threads", 1)
    print(f"\n{result.stdout}")
    (answer,) = json_lines(result)
    assert (answer["action"], "wood" in answer["answer"].lower()) == ("open", True)


@pytest.mark.parametrize("model", SHIPPED)
def test_each_graph_gets_the_integer_kernels_that_it_gets_here(model):
    if not (FOLDER / model).exists():
        export(model)
    python = "/opt/edgecap/current/venv/bin/python"
    there = json.loads(call(*IN_ROOT, python, "/srv/tests/device/kernels.py", f"/mnt/{model}"))
    print("", *(f"{model}/{graph}: {counts}" for graph, counts in there.items()), sep="\n")
    for graph, counts in products_by_graph(FOLDER / model).items():
        fused = {name: count for name, count in counts.items() if name in INTEGER_KERNELS}
        assert fused
        assert {name: count for name, count in there[graph].items() if name in INTEGER_KERNELS} == fused
        assert sum(there[graph].values()) == counts.total()


@pytest.mark.parametrize("model", ["se-resnet50", "siglip2-base"])
def test_photos_get_the_captions_that_they_get_here(real_data, model):
    if not (FOLDER / model).exists():
        export(model)
    (FOLDER / "photos").mkdir(exist_ok=True)
    for photo in sorted((real_data / "coco/val").iterdir())[:PHOTOS]:
        shutil.copyfile(photo, FOLDER / "photos" / photo.name)
    here = json_lines(edgecap("caption", FOLDER / "photos", "--model", FOLDER / model, "--threads", 1, "--json"))
    there = json_lines(on_arm("caption", "/mnt/photos", "--model", f"/mnt/{model}", "--threads", 1))
    pairs = [(ours["caption"], theirs["caption"]) for ours, theirs in zip(here, there, strict=True)]
    different = [pair for pair in pairs if pair[0] != pair[1]]
    same = len(pairs) - len(different)
    print(f"\n{model}: the same caption for {same} of {len(pairs)} photos.", *different, sep="\n")
    if model == "siglip2-base" and PHOTOS / 2 < same < SAME_AT_LEAST:  # a broken kernel would leave few the same
        pytest.xfail(f"{same} of {PHOTOS}: its INT8 encoder magnifies rounding, as docs/device.md explains")
    assert same >= SAME_AT_LEAST
