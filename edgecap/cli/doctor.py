"""`edgecap doctor`"""

import dataclasses
import os
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from edgecap.bundles import find_bundle
from edgecap.cli.options import AudioDevice, Camera, Config, Json, Microphone, Model, Voice
from edgecap.cli.output import print_json, print_row
from edgecap.progress import note
from edgecap.weights import DEFAULT_MODEL, SHIPPED
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.model.bundle import is_bundle
from edgecap_runtime.system.board import require_linux
from edgecap_runtime.system.files import default_bundle_folder


def doctor(
    config: Config = None,
    model: Model = None,
    camera: Camera = None,
    audio_device: AudioDevice = None,
    microphone: Microphone = None,
    voice: Voice = None,
    report: Annotated[
        Path | None,
        Option(help="Also build and time every backend, and write it all to this JSON file, to send to others."),
    ] = None,
    photo: Annotated[
        Path | None, Option(help="Save what the camera sees to this JPEG or PNG file, with camera.crop drawn.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Check the board, the libraries, the camera, speech, listening and the bundle, and say how to mend what fails."""
    require_linux("edgecap doctor")
    from edgecap.evaluation.bench.board_report import write_report
    from edgecap.speech_models import find_speech_model
    from edgecap_runtime.camera.aiming import PHOTO_SUFFIXES
    from edgecap_runtime.live.doctor import Doctor

    if report and (report.is_dir() or not os.access(report.parent, os.W_OK)):
        raise EdgecapError(f"Cannot write the report to {report}.", "Name a file in a folder that you may write in.")
    if report and config and report.resolve() == config.resolve():
        raise EdgecapError(f"--report {report} would overwrite the settings.", "Choose another name.")
    if photo and (photo.suffix.lower() not in PHOTO_SUFFIXES or photo.is_dir() or not os.access(photo.parent, os.W_OK)):
        raise EdgecapError(
            f"Cannot save the photo as {photo}.", "Name a .jpg or .png in a folder that you may write in."
        )
    if photo and report and photo.resolve() == report.resolve():
        raise EdgecapError(f"--report {report} would overwrite the photo.", "Choose another name.")
    speech = {"device": audio_device, "microphone": microphone, "voice": voice}
    options = {"camera": {"source": camera}, "model": {"bundle": model}, "speech": speech}
    doctor = Doctor(config, options, lambda name: find_bundle(name, may_export=bool(report)), find_speech_model, photo)
    results = []
    for result in doctor.run_checks():
        results.append(result)
        if as_json:
            print_json(dataclasses.asdict(result))
        else:
            fix, *details = (result.cure or "").split("\n")
            for line in (f"{result.status:<5}{result.check:<12}{result.detail} {fix}".rstrip(), *details):
                print_row(line)
    passed = not any(result.status == "fail" for result in results)
    if report:
        passed = write_report(report, doctor, results, _checkpoint(doctor.settings.model.bundle))
        note(f"Wrote {report}. It holds no picture, caption or address.")
    if not passed:
        raise Exit(1)


def _checkpoint(model: str | None) -> str | None:
    """None if `model` means a bundle."""
    if model is None:
        return None if default_bundle_folder().exists() else DEFAULT_MODEL
    return model if model in SHIPPED else None if is_bundle(Path(model)) else str(Path(model).absolute())
