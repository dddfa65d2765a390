"""Photos named on the command line. A bad one is reported and passed over, and the command then ends with status 1."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

from typer import Argument, Exit

from edgecap.cli.output import report
from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.errors import EdgecapError
from edgecap_runtime.model.backends import BackendName
from edgecap_runtime.settings import DEFAULT_BEAM

if TYPE_CHECKING:
    from edgecap_runtime.model.captioner import Captioner

T = TypeVar("T")
Photos = Annotated[list[Path], Argument(metavar="PHOTO_OR_FOLDER...")]


class PhotoList:
    def __init__(self, paths: Sequence[Path]) -> None:
        """Ends the command if none exists, so that a mistyped path is not answered with a download and an export."""
        from edgecap_runtime.camera.photos import find_photos

        self.paths: list[Path] = []
        self._has_failed = False
        for path in paths:
            try:
                self.paths += find_photos(path) if path.is_dir() else [path]
            except EdgecapError as error:
                self._on_error(error)
        if paths and not any(path.exists() for path in self.paths):
            list(self.whole())

    def load(
        self,
        model: str | None,
        threads: int | None,
        backend: BackendName = "cpu",
        beam: int | None = None,
        side_by_side: bool = True,
    ) -> "Captioner":
        from edgecap.bundles import find_bundle
        from edgecap_runtime.model.captioner import Captioner

        bundle = find_bundle(model)
        count = len(self.paths) if side_by_side else 1
        return Captioner.load(bundle, beam=beam or DEFAULT_BEAM, threads=threads, backend=backend, photos=count)

    def map(
        self, captioner: "Captioner", work: Callable[[Pixels], T], closely: bool = False
    ) -> Iterator[tuple[Path, T]]:
        return self._then_exit(captioner.map(work, self.paths, self._on_error, closely))

    def whole(self) -> Iterator[tuple[Path, Pixels]]:
        """At full size, as reading needs them."""
        from edgecap_runtime.camera.photos import read_photo
        from edgecap_runtime.camera.pipeline import map_photos

        return self._then_exit(map_photos(read_photo, self.paths, 1, self._on_error, ahead=1))

    def _then_exit(self, results: Iterator[T]) -> Iterator[T]:
        yield from results
        if self._has_failed:
            raise Exit(1)

    def _on_error(self, error: EdgecapError) -> None:
        report(error)
        self._has_failed = True
