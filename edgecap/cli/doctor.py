"""`edgecap doctor`"""

import dataclasses
from typing import Annotated

from typer import Exit, Option

from edgecap.bundles import find_bundle
from edgecap.cli.options import Camera, Config, Json, Model
from edgecap.cli.output import print_json, print_row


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
    for result in Doctor(config, options, lambda name: find_bundle(name, may_export=False)).run_checks():
        failed |= result.status == "fail"
        if as_json:
            print_json(dataclasses.asdict(result))
        else:
            fix, *details = (result.cure or "").split("\n")
            for line in (f"{result.status:<5}{result.check:<12}{result.detail} {fix}".rstrip(), *details):
                print_row(line)
    if failed:
        raise Exit(1)
