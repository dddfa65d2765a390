"""`edgecap read`"""

from edgecap.cli.options import Json, Threads
from edgecap.cli.output import print_json, print_row
from edgecap.cli.photos import PhotoList, Photos
from edgecap.progress import note


def read(paths: Photos, threads: Threads = None, as_json: Json = False) -> None:
    """Print the text in photos, in reading order."""
    from edgecap_runtime.language.en.print_messages import UNREADABLE, runs_off
    from edgecap_runtime.reading.ocr import TextReader

    reader = None
    for photo, frame in PhotoList(paths).whole():
        reader = reader or TextReader(threads)
        page = reader.page(frame)
        lines, cut_off = page.lines, page.cut_off
        unreadable = "".join(lines).count(UNREADABLE)
        lines = [line.replace(UNREADABLE, "[unreadable]") for line in lines]
        if as_json:
            print_json({"image": str(photo), "text": "\n".join(lines), "unreadable": unreadable, "cut_off": cut_off})
        elif lines:
            for line in lines:
                print_row(photo, line)
            if cut_off:
                note(f"{photo}: {runs_off(cut_off)}")
        else:
            note(f"No text was found in {photo}.")
