"""The child process that reads for `edgecap run`."""

from contextlib import nullcontext
from functools import partial

from edgecap_runtime.reading.ocr import TextReader
from edgecap_runtime.reading.passages import read_passages
from edgecap_runtime.system.child import serve

if __name__ == "__main__":
    serve(lambda threads: nullcontext(partial(read_passages, TextReader(threads))))
