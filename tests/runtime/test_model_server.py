import psutil

from edgecap_runtime.live.model_server import _RELEASE_EVERY, _open
from edgecap_runtime.model.bundle import open_bundle
from edgecap_runtime.scene.observation import Query
from edgecap_runtime.settings import load_settings


def test_memory_that_was_freed_between_kept_blocks_is_given_back(bundle):
    with _open(open_bundle(bundle), load_settings(None, {})) as look:
        blocks = [b"x" * (50_000 + number) for number in range(2000)]  # 100 MB, in sizes that come from the heap
        blocks[:] = blocks[19::20]
        before = psutil.Process().memory_info().rss
        for _ in range(_RELEASE_EVERY):
            look(None, Query())
        assert before - psutil.Process().memory_info().rss > 50e6
