"""Downloads, from a hub on loopback."""

import hashlib
import http.server
import re
import socket
import sys
import threading
from contextlib import suppress

import numpy as np
import pytest
from huggingface_hub import constants
from safetensors.numpy import load_file, save

from edgecap.models import hub
from edgecap_runtime import EdgecapError
from tests.helpers import edgecap, refusal

TENSORS = {"text_model.table": np.ones(50_000), "vision_model.a": np.arange(3.0), "vision_model.b": np.eye(9)}


@pytest.fixture
def server(tmp_path, monkeypatch):
    """It serves one file, and counts the bytes. It hangs up at byte `cut_at`, and after `most` bytes of an answer."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200)
            self.send_header("ETag", hashlib.sha256(server.content).hexdigest())
            self.send_header("X-Repo-Commit", "0" * 40)
            self.send_header("Content-Length", str(len(server.content)))
            self.end_headers()

        def do_GET(self):
            server.requests += 1
            if server.statuses:
                self.send_error(server.statuses.pop(0))
                return
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            if not server.takes_ranges:
                first, last = 0, len(server.content) - 1
            part = server.content[: server.cut_at][first : last + 1][: server.most]
            server.sent += len(part)
            self.send_response(206 if server.takes_ranges else 200)
            self.send_header("Content-Length", str(last + 1 - first))
            self.end_headers()
            with suppress(ConnectionError):
                self.wfile.write(part)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        vars(server).update(content=save(TENSORS), takes_ranges=True, statuses=[], cut_at=None, most=None)
        vars(server).update(sent=0, requests=0)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", f"http://127.0.0.1:{server.server_port}/file")
        monkeypatch.setattr("huggingface_hub.utils._cache_assets.HF_ASSETS_CACHE", str(tmp_path))
        monkeypatch.setattr(hub.time, "sleep", lambda _: None)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def fetch():
    return hub.download_tensors("tiny/siglip", "vision_model.")


def is_whole(path, tensors=TENSORS):
    found = load_file(path)
    wanted = {"vision_model.a", "vision_model.b"}
    return found.keys() == wanted and all(np.array_equal(found[name], tensors[name]) for name in wanted)


def test_only_the_wanted_tensors_are_fetched_and_only_once(server, tmp_path):
    path = fetch()
    sent = server.sent
    assert path.is_relative_to(tmp_path)
    assert is_whole(path)
    assert sent < TENSORS["text_model.table"].nbytes / 100
    assert (fetch(), server.sent) == (path, sent)


def test_a_download_that_failed_is_resumed_by_the_next_run(server, tmp_path):
    server.cut_at = -8
    with pytest.raises(EdgecapError, match=r"from 127\.0\.0\.1 \(peer closed"):
        fetch()
    server.cut_at = None
    server.sent = 0
    assert is_whole(fetch())
    header_bytes = len(server.content) - sum(each.nbytes for each in TENSORS.values())
    assert server.sent == header_bytes + 8
    assert not list(tmp_path.rglob("*.part"))


def test_the_start_of_one_version_never_gets_the_end_of_another(server, tmp_path):
    server.cut_at = -8
    with pytest.raises(EdgecapError):
        fetch()
    retrained = {name: tensor + 1 for name, tensor in TENSORS.items()}
    server.content = save(retrained)
    server.cut_at = None
    assert is_whole(fetch(), retrained)
    assert not list(tmp_path.rglob("*.part"))


@pytest.mark.parametrize("flaw", [{"most": 50}, {"statuses": [503, 429]}, {"takes_ranges": False}])
def test_a_poor_connection_or_mirror_still_gives_the_file(server, flaw):
    vars(server).update(flaw)
    assert is_whole(fetch())


def test_a_refusal_is_named_and_not_tried_again(server):
    server.statuses = [403]
    with pytest.raises(EdgecapError, match=r"from 127\.0\.0\.1 \(it answered 403 Forbidden\)\. Check the model's"):
        fetch()
    assert server.requests == 1


def test_a_socks_proxy_is_tried_and_named_without_its_password(tmp_path):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{not_listening.getsockname()[1]}"
        env = {"HF_ENDPOINT": f"http://{address}", "HF_HOME": tmp_path, "no_proxy": "", "NO_PROXY": ""}
        env["http_proxy"] = f"socks5://me:secret@{address}"
        script = "from edgecap.models import hub; hub.download_tensors('tiny/siglip', 'vision_model.')"
        result = edgecap("-c", script, command=[sys.executable], env=env)
    assert re.search(r"through the proxy at 127\.0\.0\.1 \(.*refused\)\. Check the proxy", result.stderr)
    assert "secret" not in result.stderr


@pytest.mark.slow
def test_no_network_on_first_use_is_explained(world, tmp_path):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        offline = {"HF_ENDPOINT": f"http://127.0.0.1:{not_listening.getsockname()[1]}", "XDG_CACHE_HOME": tmp_path}
        offline |= {"HF_HOME": tmp_path / "hub", "HF_HUB_CACHE": tmp_path / "hub"}
        result = edgecap("caption", world / "photos/red0.png", "--model", "se-resnet50", env=offline)
    assert re.search(r"from 127\.0\.0\.1 \(.*refused\)\. The first use needs the network", refusal(result))
