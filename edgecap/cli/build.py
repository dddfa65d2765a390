"""`edgecap build`"""

from contextlib import suppress
from typing import Annotated

import msgspec
from typer import Argument, Option

from edgecap.bundles import find_bundle
from edgecap.cli.options import Json
from edgecap.cli.output import describe_parity, print_json, print_row
from edgecap.progress import note
from edgecap_runtime.model.backends.tensorrt.engine_cache import EngineCache, NoEnginesError
from edgecap_runtime.model.backends.tensorrt.gpu import Gpu
from edgecap_runtime.model.bundle import Bundle


def build(
    bundle: Annotated[str | None, Argument(help="A bundle folder. Default: the one that `run` uses.")] = None,
    force: Annotated[bool, Option("--force", help="Build even if sound engines exist.")] = False,
    as_json: Json = False,
) -> None:
    """Build and check a bundle's TensorRT engines for this machine."""
    Gpu()  # its absence is the first thing to say, ahead of any export
    engines = build_engines(find_bundle(bundle), force)
    assert engines.parity
    if as_json:
        print_json({"engines": str(engines.folder), "parity": msgspec.to_builtins(engines.parity)})
    else:
        print(f"The engines passed their self-check: {describe_parity(engines.parity)}")
        print_row(f"They are in {engines.folder}")


def build_engines(bundle: Bundle, force: bool = False) -> EngineCache:
    engines = EngineCache(bundle)
    if not force:
        with suppress(NoEnginesError):
            engines.load().close()
            return engines
    note(f"Building engines with {engines.gpu.title} for {engines.gpu.name}. This takes minutes.")
    engines.build()
    return engines
