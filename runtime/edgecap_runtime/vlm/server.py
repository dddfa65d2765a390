"""Asks a larger model, on a server that speaks OpenAI's chat completions: llama-server or Ollama, say."""

import base64
import http.client
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import cv2
import msgspec

from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.settings import ServerSettings
from edgecap_runtime.system.files import decode_json, read_text

_LONGEST_SIDE = 1024  # in pixels
_MAX_TOKENS = 80
_MAX_REPLY_BYTES = 1 << 16


class ServerError(EdgecapError):
    """It never quotes the key, nor what the server sent, which may echo the key."""


class _Message(msgspec.Struct):
    content: str


class _Choice(msgspec.Struct):
    message: _Message
    finish_reason: str | None = None


class _Completion(msgspec.Struct):
    choices: list[_Choice]


def ask_server(server: ServerSettings, frame: Pixels, prompt: str) -> str:
    """Sends one frame. `http.client` follows no redirect and uses no proxy, so it reaches no other host."""
    assert server.url
    url = urlsplit(server.url)
    headers = {"Content-Type": "application/json"}
    key = _read_key(Path(server.key_file).expanduser()) if server.key_file else ""
    if key:
        headers["Authorization"] = f"Bearer {key}"
    connect = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
    try:
        with closing(connect(url.netloc, timeout=server.timeout_s)) as connection:
            connection.request(
                "POST", f"{url.path.rstrip('/')}/chat/completions", _body(server, frame, prompt), headers
            )
            response = connection.getresponse()
            content = response.read(_MAX_REPLY_BYTES)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise ServerError(
            f"Cannot reach the server {url.netloc} ({type(error).__name__}).",
            "Check it, and server.url. On a wearable, run device/install.sh again after setting that.",
        ) from None
    if response.status != http.client.OK:
        raise ServerError(
            f"The server {url.netloc} answered with status {response.status}.",
            "Check server.url, server.model and the key, and that the model takes pictures.",
        )
    try:
        choice = decode_json(content, _Completion).choices[0]
    except (msgspec.DecodeError, IndexError):
        raise ServerError(f"The server {url.netloc} sent no chat completion.", "Check server.url.") from None
    answer = " ".join(choice.message.content.split())
    # An answer that was cut short may have lost its "not".
    if choice.finish_reason == "length" or not answer or not answer.isprintable() or (key and key in answer):
        raise ServerError(f"The server {url.netloc} sent an answer that is empty, cut short or garbled.")
    return answer


def _read_key(file: Path) -> str:
    try:
        return read_text(file).strip()
    except EdgecapError as error:
        raise ServerError(error.cause, "Check server.key_file.") from None


def _body(server: ServerSettings, frame: Pixels, prompt: str) -> bytes:
    scale = min(1.0, _LONGEST_SIDE / max(frame.shape[:2]))
    size = [max(1, round(side * scale)) for side in frame.shape[1::-1]]
    jpeg = cv2.imencode(".jpg", cv2.resize(frame, size, interpolation=cv2.INTER_AREA))[1]
    picture = f"data:image/jpeg;base64,{base64.b64encode(jpeg.tobytes()).decode()}"
    content = [{"type": "image_url", "image_url": {"url": picture}}, {"type": "text", "text": prompt}]
    request = {
        "model": server.model,
        "messages": [{"role": "user", "content": content}],
        "temperature": 0,
        "max_tokens": _MAX_TOKENS,
    }
    return msgspec.json.encode(request)
