"""A checkpoint is exported again when, and only when, something that shaped its bundle has changed."""

import json

import pytest

from edgecap import bundles
from edgecap_runtime.errors import NonFatalError
from edgecap_runtime.system.storage import sha256_of
from tests.helpers import CHECKOUT


@pytest.mark.slow
def test_the_cache_follows_every_module_and_table_that_the_export_used(checkpoint, tmp_path, monkeypatch):
    def find_after_a_change_to(name):
        monkeypatch.setattr(bundles, "sha256_of", lambda path: "new" if path.name == name else sha256_of(path))
        return bundles.find_bundle(str(checkpoint), may_export=False, precision="fp32")

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    exported = bundles.find_bundle(str(checkpoint), precision="fp32")
    assert find_after_a_change_to("narrator.py").checksums == exported.checksums
    for name in ("steering.py", "graphs.py", "decoder.py", "names.toml", "vectors.safetensors", "cat.jpg"):
        with pytest.raises(NonFatalError, match="not exported yet"):
            find_after_a_change_to(name)
    (record,) = tmp_path.rglob("*.sources")
    assert not any(str(CHECKOUT) in name or "weights.safetensors" in name for name in json.loads(record.read_text()))
