"""A toy world that a tiny model learns in seconds, and ways to drive the real command."""

import io
import json
import os
import signal
import subprocess
import sys
import threading
import time
import wave
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path

import cv2
import numpy as np
import psutil
import pytest

COLOURS = {"red": (30, 30, 220), "green": (30, 200, 30), "blue": (220, 40, 30), "yellow": (20, 220, 230)}
EDGECAP = [sys.executable, "-m", "edgecap"]
PIPER_VOICE = "en_US-ljspeech-medium"
CHECKOUT = Path(__file__).parents[1]
TINY_MODEL = {
    "trunk_blocks": [1, 1, 2, 1],
    "trunk_width": 8,
    "image_size": 64,
    "width": 48,
    "attention_width": 16,
    "mogrifier_rank": 8,
}


def describe(colour):
    return f"a {colour} box on a grey wall"


def spoken(colour):
    return f"{describe(colour).capitalize()}."


def toy_photo(colour, seed=0, size=(96, 128)):
    random = np.random.default_rng(seed)
    pixels = random.normal(random.uniform(100, 140), 6, (*size, 3))
    top, left = (int(side * random.uniform(0.05, 0.25)) for side in size)
    pixels[top : top + size[0] * 7 // 10, left : left + size[1] * 7 // 10] = COLOURS.get(colour, colour)
    return pixels.clip(0, 255).astype(np.uint8)


def noisy(pixels, random=np.random.default_rng(0)):  # noqa: B008
    """As a live sensor gives it: never twice the same."""
    return (pixels + random.normal(0, 3, pixels.shape)).clip(0, 255).astype(np.uint8)


def sign(*lines, size=(240, 480)):
    pixels = np.full((*size, 3), 230, np.uint8)
    for number, line in enumerate(lines):
        cv2.putText(pixels, line, (20, 70 + 70 * number), cv2.FONT_HERSHEY_SIMPLEX, 1.5, (20, 20, 20), 3)
    return pixels


def write_toy_set(folder, per_colour, colours=COLOURS):
    """Returns the path of an image,caption CSV beside a folder of photos."""
    (folder / "photos").mkdir(parents=True)
    rows = ["image,caption"]
    for name, colour in colours.items():
        for seed in range(per_colour):
            cv2.imwrite(str(folder / "photos" / f"{name}{seed}.png"), toy_photo(colour, seed))
            rows.append(f"{name}{seed}.png,{describe(name).capitalize()}.")
    (folder / "captions.csv").write_text("\n".join(rows))
    return folder / "captions.csv"


def write_video(path, frames, fps=20):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter_fourcc(*"mp4v"), fps, frames[0].shape[1::-1])
    for frame in frames:
        writer.write(frame)
    writer.release()
    return path


def write_tiny_trunk(path):
    """A random ResNet in timm's layout, with batch norms that matter."""
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(0)
    tensors = {}

    def add(conv, norm, inputs, outputs, kernel):
        tensors[f"{conv}.weight"] = torch.randn(outputs, inputs, kernel, kernel) / (inputs**0.5 * kernel)
        for name, low in (("weight", 1.1), ("bias", -0.2), ("running_mean", -0.2), ("running_var", 0.8)):
            tensors[f"{norm}.{name}"] = low + 0.4 * torch.rand(outputs)

    channels = TINY_MODEL["trunk_width"]
    add("conv1", "bn1", 3, channels, 7)
    for stage, count in enumerate(TINY_MODEL["trunk_blocks"]):
        width = TINY_MODEL["trunk_width"] << stage
        for index in range(count):
            block = f"layer{stage + 1}.{index}"
            add(f"{block}.conv1", f"{block}.bn1", channels, width, 1)
            add(f"{block}.conv2", f"{block}.bn2", width, width, 3)
            add(f"{block}.conv3", f"{block}.bn3", width, 4 * width, 1)
            if index == 0:
                add(f"{block}.downsample.0", f"{block}.downsample.1", channels, 4 * width, 1)
            channels = 4 * width
    save_file(tensors, path)
    return path


def edgecap(*arguments, command=EDGECAP, env=None, timeout=400, **options):
    line = [*command, *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, timeout=timeout, env=environment(env), **options)


def in_process(*arguments, env=None, cwd=None):
    """As `edgecap`, where a process of its own would prove nothing, and would spend seconds on importing PyTorch."""
    from edgecap.cli.app import run_app

    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
    line, out, errors = ["edgecap", *map(str, arguments)], io.StringIO(), io.StringIO()
    with pytest.MonkeyPatch.context() as patch, redirect_stdout(out), redirect_stderr(errors):
        patch.setattr(sys, "argv", line)
        patch.chdir(cwd or Path.cwd())
        for name, value in (env or {}).items():
            patch.setenv(name, str(value))
        try:
            status = run_app()
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
    return subprocess.CompletedProcess(line, status, out.getvalue(), errors.getvalue())


@contextmanager
def running(bundle, *arguments, env=None, seconds=60, **options):
    """`edgecap run` in the background, and its events as they come."""
    command = [*EDGECAP, "run", "--json", "--model", bundle, "--rate", "400", *arguments]
    command += ["--seconds", str(seconds)] if seconds else []
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True, env=environment(env), **options) as process:
        deadline = threading.Timer(120, process.kill)  # so that an event that never comes is a failure, not a hang
        deadline.start()
        try:
            yield process, (json.loads(line) for line in process.stdout)
        finally:
            deadline.cancel()
            process.kill()


def environment(changes):
    """A PYTHONPATH goes in front of ours, which may be how this checkout is found."""
    changes = {name: str(value) for name, value in (changes or {}).items()}
    if "PYTHONPATH" in changes and "PYTHONPATH" in os.environ:
        changes["PYTHONPATH"] += f":{os.environ['PYTHONPATH']}"
    return {**os.environ, **changes}


def call(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def offline(folder):
    """The environment for a Python that dies if it reaches for the network."""
    folder.mkdir()
    (folder / "sitecustomize.py").write_text(
        "import os, sys\n"
        'sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and os._exit(99))\n'
    )
    return {"HF_HUB_CACHE": folder / "empty", "PYTHONPATH": folder}


def alsa_file(folder, target):
    """The environment in which the default sound card is a file."""
    (folder / "alsa.conf").write_text(
        f'pcm.!default {{ type file; slave.pcm {{ type null }}; file "{target}"; format "raw" }}'
    )
    return {"ALSA_CONFIG_PATH": str(folder / "alsa.conf")}


def json_lines(result):
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def refusal(result):
    """The one line of a command that failed cleanly."""
    assert result.returncode == 1, result.stderr
    assert "Traceback" not in result.stderr
    (line,) = [line for line in result.stderr.splitlines() if line.startswith("edgecap: ")]
    return line


def children_running(command, pid=None):
    """Descendants by name, or by a part of their command line. Others, such as aplay, may end while they are listed."""
    found = []
    for child in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if command == child.name() or command in str(child.cmdline()):
                found.append(child)
    return found


def wait_for(condition, timeout_s=60):
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value


def read_wav(path, channels=1):
    """The first channel."""
    with wave.open(str(path)) as file:
        assert (file.getnchannels(), file.getframerate()) == (channels, 22050)
        return np.frombuffer(file.readframes(file.getnframes()), np.int16)[::channels]


def loud_seconds(samples):
    """How long the sound is as loud as speech, in windows of 20 ms."""
    windows = samples[: len(samples) // 441 * 441].reshape(-1, 441).astype(float)
    return 0.02 * (windows.std(axis=1) > 300).sum()
