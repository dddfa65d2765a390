"""The barcodes and QR codes of a photo, as `edgecap read` prints them."""

from typing import TypedDict

from edgecap_runtime.camera.preprocess import Pixels


class CodeFields(TypedDict):
    format: str
    text: str
    gtin: str | None
    name: str | None
    hosts: list[str]


def codes_in(frame: Pixels) -> list[CodeFields]:
    from edgecap_runtime.reading.code_names import with_names
    from edgecap_runtime.reading.codes import scan
    from edgecap_runtime.reading.links import hosts_in
    from edgecap_runtime.scene.thing_store import ThingStore

    return [
        CodeFields(format=code.symbology, text=code.text, gtin=code.gtin or None, name=name, hosts=hosts_in(code.text))
        for code, name, *_ in with_names(scan(frame).codes, ThingStore())
    ]


def code_line(code: CodeFields) -> str:
    """All that is not the code's own text stands in the brackets, ahead of it."""
    about = [code["format"]]
    if code["name"] or code["gtin"]:
        about.append(code["name"] or "unknown product")
    about += [f"link to {host}" for host in code["hosts"]]
    return f"[{', '.join(about)}] {code['text']}"
