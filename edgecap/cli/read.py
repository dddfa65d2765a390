"""`edgecap read`"""

from edgecap.cli.code_output import code_line, codes_in
from edgecap.cli.options import Json, Threads
from edgecap.cli.output import print_json, print_row
from edgecap.cli.photos import PhotoList, Photos
from edgecap.progress import note


def read(paths: Photos, threads: Threads = None, as_json: Json = False) -> None:
    """Print the text in photos, in reading order, and their barcodes and QR codes."""
    from edgecap_runtime.language.en.print_messages import UNREADABLE, runs_off, with_crossings
    from edgecap_runtime.reading.ocr import TextReader

    reader = None
    for photo, frame in PhotoList(paths).whole():
        reader = reader or TextReader(threads)
        page = reader.page(frame)
        cut_off = page.cut_off
        unreadable = "".join(page.lines).count(UNREADABLE)
        lines = [with_crossings(line, "[crossed out: {}]") for line in page.lines_with_doubts]
        lines = [line.replace(UNREADABLE, "[unreadable]") for line in lines]
        codes = codes_in(frame)
        if as_json:
            fields = {"image": str(photo), "text": "\n".join(lines), "unreadable": unreadable, "cut_off": cut_off}
            print_json({**fields, "codes": codes})
        elif lines or codes:
            for line in [*lines, *map(code_line, codes)]:
                print_row(photo, line)
            if cut_off:
                note(f"{photo}: {runs_off(cut_off)}")
        else:
            note(f"No text was found in {photo}.")
