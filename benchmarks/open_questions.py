"""Times open questions beside llama.cpp and PyTorch, and tries the client for a larger model on a real llama-server.

Each command takes the folder that scripts/build-llama-cpp.sh made. Timings want an idle machine.
"""

import base64
import json
import os
import pty
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import psutil
import typer
from virtual_microphone import VirtualMicrophone, spoken

from edgecap.evaluation.bench.table import markdown
from edgecap.speech_models import find_speech_model
from edgecap_runtime import Assistant, Captioner
from edgecap_runtime.camera.photos import read_photo
from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.intent import Intent
from edgecap_runtime.language.en import open_messages, open_questions
from edgecap_runtime.listening import MATCHER, RECOGNISER
from edgecap_runtime.model.vlm_folder import DEFAULT_VLM, REVISIONS, prepare_vlm
from edgecap_runtime.settings import ServerSettings
from edgecap_runtime.vlm.answerer import Answerer

app = typer.Typer(help=__doc__)
_PHOTO = Path(__file__).parents[1] / "export/edgecap_export/samples/coffee.jpg"
_QUESTION = "What is the table made of?"
_PROMPT = open_questions.BRIEFLY.format(_QUESTION)
_TILE_PX = 512
_TILE_TOKENS = 64
_MAX_TOKENS = 12
_KEY = "for-this-run-only"
_START_S = 120
_IDLE_S = 300
Job = Callable[[Pixels], str]


def _median_ms(job: Job, rounds: int) -> tuple[float, str]:
    """Each round has other pixels, so that nothing comes from a cache. The first only warms up."""
    photo = cv2.resize(read_photo(_PHOTO), (_TILE_PX, _TILE_PX))
    times = []
    for shift in range(rounds + 1):
        started = time.monotonic()
        answer = job(np.roll(photo, shift, axis=1).astype(np.uint8))
        times.append(1000 * (time.monotonic() - started))
    return statistics.median(times[1:]), answer.strip()


def _pytorch_jobs(threads: int) -> Iterator[tuple[str, Job]]:
    import torch
    import transformers

    def by_head(module: Any, query: Any, key: Any, value: Any, mask: None, scaling: float, **_: Any) -> Any:
        heads = [(q @ k.T).softmax(-1) @ v for q, k, v in zip(query[0] * scaling, key[0], value[0], strict=True)]
        return torch.stack(heads, dim=1)[None], None

    def job(frame: Pixels) -> str:
        pixels = torch.from_numpy(frame[..., ::-1].copy()).permute(2, 0, 1)[None, None] / 127.5 - 1
        with torch.inference_mode():
            output = model.generate(**prompt, pixel_values=pixels.to(model.dtype), max_new_tokens=_MAX_TOKENS)
        return tokeniser.decode(output[0, prompt.input_ids.shape[1] :], skip_special_tokens=True)

    torch.set_num_threads(threads)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    transformers.AttentionInterface.register("by_head", by_head)
    source = {"pretrained_model_name_or_path": DEFAULT_VLM, "revision": REVISIONS[DEFAULT_VLM]}
    tokeniser = transformers.AutoTokenizer.from_pretrained(**source)
    image = f"<fake_token_around_image><global-img>{'<image>' * _TILE_TOKENS}<fake_token_around_image>"
    prompt = tokeniser(f"<|im_start|>User:{image}{_PROMPT}<end_of_utterance>\nAssistant:", return_tensors="pt")
    for dtype in ("float32", "bfloat16"):
        model = transformers.AutoModelForImageTextToText.from_pretrained(**source, dtype=getattr(torch, dtype))
        yield f"PyTorch, {dtype}", job
    model.model.vision_model.config._attn_implementation = "by_head"  # which can beat the fused kernel on a CPU
    yield "PyTorch, bfloat16, a head at a time", job


@contextmanager
def _llama_server(folder: Path, program: Path | None, threads: int) -> Iterator[str]:
    """Its address, once it is ready."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    files = ["--model", folder / "model.gguf", "--mmproj", folder / "mmproj.gguf"]
    options = ["--host", "127.0.0.1", "--port", port, "--threads", threads, "--ctx-size", 4096, "--api-key", _KEY]
    command = list(map(str, [program or folder / "build/bin/llama-server", *files, *options]))
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            deadline = time.monotonic() + _START_S
            while process.poll() is None and time.monotonic() < deadline:
                with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=5):
                    break
                time.sleep(0.5)
            else:
                raise SystemExit(f"This did not start: {' '.join(command)}")
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()


def _llama_cpp_ms(url: str, rounds: int) -> tuple[float, str]:
    """It will not take a photo as one tile. So what the photo adds to the prompt's time is shared among its tiles."""

    def complete(frame: Pixels | None) -> Any:
        content: list[Any] = [{"type": "text", "text": _PROMPT}]
        if frame is not None:
            picture = base64.b64encode(cv2.imencode(".bmp", frame)[1].tobytes()).decode()
            content.insert(0, {"type": "image_url", "image_url": {"url": f"data:image/bmp;base64,{picture}"}})
        body = {"messages": [{"role": "user", "content": content}], "max_tokens": _MAX_TOKENS, "temperature": 0}
        headers = {"Authorization": f"Bearer {_KEY}", "Content-Type": "application/json"}
        data = json.dumps(body | {"cache_prompt": False}).encode()
        with urllib.request.urlopen(urllib.request.Request(f"{url}/chat/completions", data, headers)) as response:
            return json.load(response)

    photo = np.asarray(cv2.resize(read_photo(_PHOTO), (_TILE_PX, _TILE_PX)), np.uint8)
    times = []
    for shift in range(rounds):
        words_alone = complete(None)["timings"]
        reply = complete(np.roll(photo, shift, axis=1))
        whole = reply["timings"]
        tiles = (whole["prompt_n"] - words_alone["prompt_n"]) // _TILE_TOKENS
        tile_ms = (whole["prompt_ms"] - words_alone["prompt_ms"]) / tiles
        times.append(words_alone["prompt_ms"] + tile_ms + whole["predicted_ms"])
    return min(times), f"{reply['choices'][0]['message']['content'].strip()} (one tile of {tiles})"


def _live_rows(model: str | None, threads: int, rounds: int, idle: bool) -> Iterator[tuple[str, str]]:
    """The real program, through ALSA in real time. The wait for silence is part of each time."""
    for name in (MATCHER, RECOGNISER):  # or else the first request would be told of a download
        find_speech_model(name)
    keyboard, terminal = pty.openpty()
    with tempfile.TemporaryDirectory() as folder:
        microphone = VirtualMicrophone(Path(folder))
        photo = cv2.resize(read_photo(_PHOTO), (640, 480))
        video = cv2.VideoWriter(f"{folder}/view.mp4", cv2.VideoWriter.fourcc(*"mp4v"), 10, (640, 480))
        for frame in range(10 * (150 + (_IDLE_S if idle else 0))):
            video.write(np.roll(photo, abs(frame % 16 - 8), axis=1))  # as a steady hand sways
        video.release()
        options = ["--video", f"{folder}/view.mp4", "--mute", "--json", "--talkativeness", "on-request"]
        options += ["--threads", str(threads), *(["--model", model] if model else [])]
        command = ["setsid", "--ctty", sys.executable, "-m", "edgecap", "run", *options]
        environment = os.environ | microphone.environment
        with subprocess.Popen(command, stdin=terminal, stdout=subprocess.PIPE, env=environment) as process:

            def first_sound_ms(text: str, expected: str) -> float:
                assert process.stdout
                microphone.say(spoken(text))
                os.write(keyboard, b"v")
                answer = json.loads(process.stdout.readline())["text"]  # printed as its sound starts
                waited_ms = 1000 * (time.monotonic() - microphone.said_at)
                if expected not in answer.lower():
                    raise SystemExit(f"{text} got: {answer}")
                time.sleep(0.3)
                return waited_ms

            try:
                time.sleep(5)
                requests = (("Where am I?", "where you are"), (_QUESTION, "wood"))
                cold, *warm = ([first_sound_ms(*each) for each in requests] for _ in range(rounds + 1))
                place_ms, open_ms = np.median(warm, axis=0)
                yield 'The end of "where am I" to the first sound', f"{place_ms:.0f} ms"
                yield "The same for an open question", f"{open_ms:.0f} ms, {open_ms / place_ms:.2f} times as long"
                yield "The same, with the model not yet loaded", f"{cold[1]:.0f} ms"
                yield "The most memory that its child has held", f"{_child_peak_mb(process.pid):.0f} MB"
                if idle:
                    time.sleep(_IDLE_S)
                    yield "The same, of any such child after five idle minutes", f"{_child_peak_mb(process.pid):.0f} MB"
            finally:
                process.terminate()


def _child_peak_mb(pid: int) -> float:
    for child in psutil.Process(pid).children(recursive=True):
        if any("table.onnx" in each.path for each in child.memory_maps()):
            peak_kib = Path(f"/proc/{child.pid}/status").read_text().partition("VmHWM:")[2].split()[0]
            return int(peak_kib) * 1024 / 1e6
    return 0.0


@app.command()
def timing(llama_cpp: Path, model: str | None = None, threads: int = 2, rounds: int = 5, idle: bool = False) -> None:
    """A question and its short answer, from pixels; then the running program. --idle adds five minutes."""
    answerer = Answerer(prepare_vlm(), threads)
    results = {"edgecap, INT8": _median_ms(lambda frame: answerer.guess(frame, _QUESTION).text, rounds)}
    for name, job in _pytorch_jobs(threads):
        results[name] = _median_ms(job, rounds)
    with _llama_server(llama_cpp, None, threads) as url:
        results["llama.cpp, Q8_0, its best round"] = _llama_cpp_ms(url, rounds=2)
    ours_ms, _ = results["edgecap, INT8"]
    rows = [
        {"Runner": name, "ms": f"{ms:.0f}", "Over ours": f"{ms / ours_ms:.2f}", "Answer": answer}
        for name, (ms, answer) in results.items()
    ]
    print(markdown(rows), end="\n\n", flush=True)
    print(markdown([{"In `run`": what, "Figure": figure} for what, figure in _live_rows(model, threads, rounds, idle)]))


@app.command()
def server(llama_cpp: Path, program: Path | None = None, model: str | None = None, threads: int = 2) -> None:
    """Fails unless a real server's answer is passed on, and a wrong key and a dead server each fall back."""
    captioner = Captioner.load(model, threads=threads)
    with tempfile.NamedTemporaryFile("w") as key:

        def check(url: str, key_file: str | None, expected: str) -> None:
            assistant = Assistant(captioner, threads=threads, server=ServerSettings(url, "any", key_file, 60))
            text = assistant.ask(Intent("Is this a cup?", "open"), read_photo(_PHOTO)).text
            print(text)
            if not text.startswith(expected):
                raise SystemExit(f"Expected: {expected}")

        print(_KEY, file=key, flush=True)
        with _llama_server(llama_cpp, program, threads) as url:
            check(url, key.name, open_messages.server_says(open_messages.YES))
            check(url, None, open_messages.SERVER_FAILED.text)
        check(url, key.name, open_messages.SERVER_FAILED.text)


if __name__ == "__main__":
    app()
