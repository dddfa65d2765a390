"""`edgecap calibrate`"""

import itertools
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from edgecap.cli.options import Camera, Config, Rotation, Video, check_one_source
from edgecap.cli.output import print_row
from edgecap.progress import note
from edgecap_runtime.errors import EdgecapError


def calibrate(
    camera: Camera = None,
    video: Video = None,
    output: Annotated[Path, Option("--output", "-o", help="The folder to add frames to.")] = Path("calib_data"),
    count: Annotated[int, Option(min=1, help="Stop after saving this many.")] = 64,
    seconds: Annotated[float, Option(min=0, help="Stop after this long.")] = 300,
    rotation: Rotation = None,
    config: Config = None,
) -> None:
    """Save varied camera frames for `edgecap export --calib`."""
    from edgecap_runtime.camera.capture import Capture
    from edgecap_runtime.camera.collector import collect
    from edgecap_runtime.camera.sources import open_source
    from edgecap_runtime.settings import load_settings

    check_one_source(camera, video)
    settings = load_settings(config, {"camera": {"source": camera, "rotation": rotation}})
    capture = Capture(open_source(video, settings.camera), settings.camera.rotation, settings.camera.crop)
    note(f"Saving up to {count} different views in {output}. Walk about, indoors and out. Ctrl-C stops.")
    saved = 0
    with suppress(SystemExit):  # Ctrl-C is a usual way to finish
        for path in itertools.islice(collect(capture, output, seconds), count):
            saved += 1
            print_row(path)
    if not saved:
        raise EdgecapError(
            f"No new view was seen: all were blank, or already in {output}.", "Add light, or go elsewhere."
        )
    note(f"Saved {saved}. Next: edgecap export --int8 --calib {shlex.quote(str(output))}")
