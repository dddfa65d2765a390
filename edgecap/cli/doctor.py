"""`edgecap doctor`"""

import dataclasses
from typing import Annotated

from typer import Exit, Option

from edgecap.cli.bundles import find_bundle
from edgecap.cli.options import Camera, Config, Json, Model
from edgecap.cli.output import print_json


def doctor(
    config: Config = None,
    model: Model = None,
    camera: Camera = None,
    audio_device: Annotated[str | None, Option(help="A name from `aplay -L`, or usb.")] = None,
    as_json: Json = False,
) -> None:
    """Check the board, the libraries, the camera, speech and the bundle, and say how to mend what fails."""
    from edgecap_runtime.live.doctor import Doctor

    options = {"camera": {"source": camera}, "model": {"bundle": model}, "speech": {"device": audio_device}}
    failed = False
    for finding in Doctor(config, options, lambda name: find_bundle(name, may_export=False)).examine():
        failed |= finding.status == "fail"
        if as_json:
            print_json(dataclasses.asdict(finding))
        else:
            print(f"{finding.status:<5}{finding.check:<12}{finding.detail} {finding.cure or ''}".rstrip(), flush=True)
    if failed:
        raise Exit(1)
