"""Downloads, from a hub on loopback."""

import http.server
import socket
import threading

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
    """It serves ranges of one file, and counts their bytes. Those that reach `cut_at` come short."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            part = content[: server.cut_at][first : last + 1]
            server.sent += len(part)
            self.send_response(206)
            self.send_header("Content-Length", str(len(part)))
            self.end_headers()
            self.wfile.write(part)

    content = save(TENSORS)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.sent, server.cut_at = 0, None
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", f"http://127.0.0.1:{server.server_port}/file")
        monkeypatch.setattr("huggingface_hub.utils._cache_assets.HF_ASSETS_CACHE", str(tmp_path))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_only_the_wanted_tensors_are_fetched_once_and_never_kept_in_part(server, tmp_path):
    server.cut_at = -8
    with pytest.raises(EdgecapError, match="The first use needs the network"):
        hub.download_tensors("tiny/siglip", "vision_model.")
    server.cut_at = None
    path = hub.download_tensors("tiny/siglip", "vision_model.")
    assert path.is_relative_to(tmp_path)
    found, sent = load_file(path), server.sent
    assert found.keys() == {"vision_model.a", "vision_model.b"}
    assert all(np.array_equal(tensor, TENSORS[name]) for name, tensor in found.items())
    assert sent < TENSORS["text_model.table"].nbytes / 100
    assert (hub.download_tensors("tiny/siglip", "vision_model."), server.sent) == (path, sent)


def test_no_network_on_first_use_is_explained(world, tmp_path):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        offline = {"HF_ENDPOINT": f"http://127.0.0.1:{not_listening.getsockname()[1]}", "XDG_CACHE_HOME": tmp_path}
        offline |= {"HF_HOME": tmp_path / "hub", "HF_HUB_CACHE": tmp_path / "hub"}
        result = edgecap("caption", world / "photos/red0.png", "--model", "se-resnet50", env=offline)
    assert "The first use needs the network" in refusal(result)
