"""Looks for a small thing in tiles of the full frame.

The whole view's map chooses the tiles. The best of them gets one closer look still, and a thing is found only if the
looks agree, since the best of several scores alone is too often wrong.
"""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from edgecap_runtime import safety
from edgecap_runtime.camera.frame_filter import has_changed, thumbnail_of
from edgecap_runtime.camera.preprocess import Pixels
from edgecap_runtime.model.backends import Floats
from edgecap_runtime.model.captioner import View
from edgecap_runtime.model.heads.presence import side_at
from edgecap_runtime.model.heads.windows import WHOLE, Window
from edgecap_runtime.scene.blobs import strongest_blob
from edgecap_runtime.scene.find import Finder, Supervision, Target
from edgecap_runtime.scene.observation import LINGERING, Finding

Closer = Callable[[Window], View]


def _grid(side: float, count: int) -> tuple[Window, ...]:
    starts = np.linspace(0, 1 - side, count).tolist()
    return tuple(Window(left, top, left + side, top + side) for top in starts for left in starts)


# The tiles lie on fixed grids, so that searches for many things in one photo can share their looks.
_CLOSE_SIDE = 1 / 3
TILES = _grid(1 / 2, 3)
CLOSE_TILES = _grid(_CLOSE_SIDE, 4)
_TILES_FOR_A_PHOTO = 4  # with the whole view and the closer look, a search costs six looks at most
_SPENT = 0.8  # the share of a cell's claim to a look that a tile centred on it uses up
_MOST_WHEN_HEDGED = 0.89  # just short of the score from which a find is told plainly
_MARGIN = 1.5  # a followed thing's crop is at least this many times its size

# A taught thing is recognised only where it fills a look, so the search closes in on it twice.
_LIKENESS_TO_CLOSE_IN = (0.1, 0.4)
_MOST_OF_A_LOOK = 0.6  # the share of its side that the next look may keep
_OWN_MARGIN = 1.2
_FOLLOWED_WITHIN_S = 2.0
_WARY_FOR_S = 30.0

# Of the logits of the whole view, the best tile and the closer look. They are near those of a logistic regression.
_WEIGHTS = (0.2, 0.5, 0.3)


class _Calibration(NamedTuple):
    candidate_from: float  # a tile's score, from which it gets the closer look
    intercept: float  # at which about 0.5% of absent things are found in validation photos

    def combined(self, *scores: float) -> float:
        clipped = np.clip(scores, 1e-4, 1 - 1e-4)
        logit = self.intercept + np.log(clipped / (1 - clipped)) @ _WEIGHTS
        return 1 / (1 + math.exp(-logit))


_CALIBRATIONS: dict[Supervision, _Calibration] = {
    "boxes": _Calibration(0.25, 1.43),
    "captions": _Calibration(0.25, 1.9),  # they leave out what is small, so its scores run low
    "zero-shot": _Calibration(0.7, -0.75),  # a bare crop is a little like any small thing, so its scores run high
}


class _Sighting(NamedTuple):
    """What one look at a part of the frame showed."""

    window: Window
    view: View
    finding: Finding
    score: float  # for a taught thing, that of any thing of its kind


class Search:
    """For one target. `photo` spends all of its looks on one frame, and `step` spreads them over a camera's."""

    def __init__(self, finder: Finder, target: Target) -> None:
        self.target = target
        self._finder = finder
        self._general = target.kind if target.is_own else target
        self._own = finder.own if target.is_own else None
        self._recognised: Finding | None = None  # the taught thing, in the step before
        self._recognised_at = -math.inf
        self._look_alike_at = -math.inf
        self._calibration = _CALIBRATIONS[finder.supervision_of(self._general or target)]
        self._steps = 0
        self._looked_at = dict.fromkeys(TILES, -(len(TILES) ** 2))  # the step of each tile's last look
        self._unseen: set[Window] = set()  # since the view last changed
        self._thumbnail: Pixels | None = None
        self._followed: tuple[Window, float] | None = None  # the box of a find, and the score of the tile that had it

    @property
    def is_finished(self) -> bool:
        """Whether another `step` could show nothing new, unless the view changes."""
        return not self._unseen

    def photo(self, view: View, closer: Closer | None = None) -> Finding:
        """`closer` stands in for the view's own, so that a caller can keep the looks."""
        whole = self._find(view)
        if not self._is_worth_tiles(whole, view):
            return whole
        closer = closer or view.closer
        tiles = self._ranked(view)[:_TILES_FOR_A_PHOTO]
        return self._confirmed(whole, view, closer, [self._look(view, closer, tile) for tile in tiles])[0]

    def step(self, view: View, needs_box: bool = False) -> Finding:
        """One more look, or two at a candidate. A thing that was found is followed with a crop around it.

        With `needs_box`, a thing that the whole view shows but does not place is sought in the tiles too.
        """
        finding = self._followed_own(view) or self._step(view, needs_box)
        self._recognised = finding if self._own and finding.found else None
        self._recognised_at = time.monotonic()
        return finding

    def _followed_own(self, view: View) -> Finding | None:
        """A taught thing keeps its name for as long as a crop around it still shows it."""
        last = self._recognised
        if not (self._own and last and last.box) or view.quality.flaw:
            return None
        if time.monotonic() - self._recognised_at > _FOLLOWED_WITHIN_S:  # a look-alike may have taken its place
            return None
        window = last.box.grown(_OWN_MARGIN)
        crop = view.closer(window)
        if not self._own.still_shows(self.target.name, crop):
            return None
        # Only its middle moves, or else the crops would shrink to a part of it.
        middle = self._own.place(self.target.name, crop).window.within(window).middle
        box = Window.around(middle, last.box.right - last.box.left, last.box.bottom - last.box.top)
        return replace(last, where=side_at(middle[0]), box=box)

    def _step(self, view: View, needs_box: bool) -> Finding:
        whole = self._find(view)
        followed = self._followed
        self._followed = None
        if not self._is_worth_tiles(whole, view, needs_box):
            return self._ended(whole)
        finding = whole
        if followed:
            box, tile_score = followed
            crop = self._look(view, view.closer, _crop_around(box))
            if self._is_candidate(crop):  # the tile's score must not outlive the thing
                finding = self._weighed(whole, view, tile_score, crop, crop)
                self._follow(finding, tile_score)
        if not (finding.found and finding.box):  # one of a taught thing's kind does not end the search for it
            sighting = self._look(view, view.closer, self._next_tile(view))
            scouted, tile_score = self._confirmed(whole, view, view.closer, [sighting])
            if scouted.found or not finding.instead:
                finding = scouted
                self._follow(finding, tile_score)
        return self._ended(finding) if finding.found and finding.box else finding

    def _follow(self, finding: Finding, tile_score: float) -> None:
        seen = finding.instead or finding
        self._followed = (seen.box, tile_score) if seen.found and seen.box else None

    def _ended(self, finding: Finding) -> Finding:
        self._thumbnail = None
        self._unseen.clear()
        return finding

    def recentred(self, view: View, box: Window) -> Window | None:
        """The box of a thing that was found, moved to where a crop around it shows the thing. None if it has gone."""
        if self._own:
            return box if self._own.still_shows(self.target.name, view.closer(box.grown(_OWN_MARGIN))) else None
        crop = self._look(view, view.closer, _crop_around(box))
        if not self._is_candidate(crop):
            return None
        if crop.score < LINGERING:  # the map may be of another thing
            return box
        middle = strongest_blob(self._map(crop.view) ** 2)[1].within(crop.window).middle
        return Window.around(middle, box.right - box.left, box.bottom - box.top)

    def _is_candidate(self, sighting: _Sighting) -> bool:
        return self._is_recognised(sighting) or sighting.score >= self._calibration.candidate_from

    def _is_worth_tiles(self, whole: Finding, view: View, needs_box: bool = False) -> bool:
        is_settled = whole.found and (whole.box or not needs_box)
        return not is_settled and self._finder.may_look_closer(self.target, view)

    def _ranked(self, view: View) -> list[Window]:
        """Each tile in turn has the most of the map that the tiles before it have left."""
        cells = self._map(view)
        waiting = list(TILES)
        ranked = []
        while waiting:
            best = max(waiting, key=lambda tile: _centrality(tile, WHOLE, len(cells)) @ cells)
            cells = cells * (1 - _SPENT * _centrality(best, WHOLE, len(cells)))
            waiting.remove(best)
            ranked.append(best)
        return ranked

    def _next_tile(self, view: View) -> Window:
        """A likelier tile is looked at more often while the camera moves, and each just once while it is still."""
        thumbnail = thumbnail_of(view.pixels)
        if self._thumbnail is None or has_changed(thumbnail, self._thumbnail):
            self._thumbnail = thumbnail
            self._unseen = set(TILES)
        self._steps += 1
        ranked = self._ranked(view)
        claims = {tile: (self._steps - self._looked_at[tile]) / rank for rank, tile in enumerate(ranked, start=1)}
        tile = max((each for each in ranked if each in self._unseen or not self._unseen), key=claims.__getitem__)
        self._looked_at[tile] = self._steps
        self._unseen.discard(tile)
        return tile

    def _find(self, view: View) -> Finding:
        finding = self._finder.find(self.target, view)
        if finding.is_look_alike:
            self._look_alike_at = time.monotonic()
        return finding

    def _look(self, whole: View, closer: Closer, window: Window) -> _Sighting:
        view = closer(window)
        if view.quality.flaw == "blurred":  # it has been enlarged, and the frame itself is sharp enough
            view = replace(view, quality=whole.quality)
        finding = self._find(view)
        return _Sighting(window, view, finding, self._general_finding(finding, view).score)

    def _confirmed(
        self, whole: Finding, view: View, closer: Closer, tiles: Sequence[_Sighting]
    ) -> tuple[Finding, float]:
        """Also gives the best tile's score."""
        best = max(tiles, key=lambda each: (self._is_recognised(each), each.score))
        if self._is_recognised(best):
            return self._placed(best.finding, best), best.score
        nearer = self._closed_in(view, closer, tiles)
        if nearer and self._is_recognised(nearer[-1]):
            return self._placed(nearer[-1].finding, nearer[-1]), best.score
        if not self._is_candidate(best):
            return whole, best.score
        if len(nearer) == len(_LIKENESS_TO_CLOSE_IN):  # the looks are spent, and were of something like it
            return self._weighed(whole, view, best.score, nearer[0], nearer[0]), best.score
        peaks = self._map(best.view) ** 2
        window = max(CLOSE_TILES, key=lambda tile: _centrality(tile, best.window, len(peaks)) @ peaks)
        close = self._look(view, closer, window)
        return self._weighed(whole, view, best.score, close, close if close.score >= LINGERING else best), best.score

    def _closed_in(self, view: View, closer: Closer, tiles: Sequence[_Sighting]) -> list[_Sighting]:
        """Ever closer looks at what is most like the taught thing."""
        own = self._own
        if not own:
            return []
        name = self.target.name
        looks: list[_Sighting] = []
        last = max(tiles, key=lambda tile: own.likeness(name, tile.view))
        for least in _LIKENESS_TO_CLOSE_IN:
            if self._is_recognised(last) or own.likeness(name, last.view) < least:
                break
            place = own.place(name, last.view).window
            width = min(place.right - place.left, _MOST_OF_A_LOOK)
            height = min(place.bottom - place.top, _MOST_OF_A_LOOK)
            window = Window.around(place.middle, width, height).within(last.window)
            last = self._look(view, closer, window.grown(_OWN_MARGIN))
            looks.append(last)
        return looks

    def _weighed(self, whole: Finding, view: View, tile_score: float, close: _Sighting, placing: _Sighting) -> Finding:
        """`placing` is the look that gives the box."""
        if self._is_recognised(close):
            return self._placed(close.finding, close)
        general = self._general_finding(whole, view)
        score = self._calibration.combined(general.score, tile_score, close.score)
        if any(map(safety.bears_on_crossing, self.target.things)):  # any stripes pass for a crossing in a crop
            score = min(score, _MOST_WHEN_HEDGED)
        combined = replace(general, score=max(general.score, score))
        if combined.found:
            combined = self._placed(combined, placing)
        if self.target.is_own:
            return replace(whole, instead=combined) if combined.found and not whole.found else whole
        return combined

    def _is_recognised(self, sighting: _Sighting) -> bool:
        """A taught thing has thresholds of its own, and needs no second look.

        Near a look-alike its words must agree, since a tile may show a part of that one which has none.
        """
        if time.monotonic() - self._look_alike_at < _WARY_FOR_S:
            return sighting.finding.is_sure
        return self.target.is_own and bool(sighting.finding.found)

    def _general_finding(self, finding: Finding, view: View) -> Finding:
        if not self.target.is_own:
            return finding
        return self._finder.find(self._general, view) if self._general else Finding(finding.name)

    def _placed(self, finding: Finding, sighting: _Sighting) -> Finding:
        box = sighting.finding.box or strongest_blob(self._map(sighting.view))[1]
        box = box.within(sighting.window)
        return replace(finding, where=side_at(box.middle[0]), box=box)

    def _map(self, view: View) -> Floats:
        """Flat, where there is no map of the thing."""
        cells = self._finder.map_of(self._general, view) if self._general else None
        if cells is None and self._own:
            return self._own.place(self.target.name, view).cells
        return np.ones(len(view.features), np.float32) if cells is None else cells


def find_closely(finder: Finder, target: Target, view: View) -> Finding:
    """As `Finder.find`, with up to five more looks at the view's frame, or six for a taught thing."""
    return Search(finder, target).photo(view)


def _crop_around(box: Window) -> Window:
    side = max(_CLOSE_SIDE, _MARGIN * (box.right - box.left), _MARGIN * (box.bottom - box.top))
    return Window.around(box.middle, side, side)


@cache
def _centrality(tile: Window, mapped: Window, cells: int) -> Floats:
    """[cells]: for a map of the window `mapped`, 1 where a cell is near the tile's middle, and 0 outside the tile."""
    grid = math.isqrt(cells)
    centres = (np.arange(grid) + 0.5) / grid
    across = _taper(mapped.left + centres * (mapped.right - mapped.left), tile.left, tile.right)
    down = _taper(mapped.top + centres * (mapped.bottom - mapped.top), tile.top, tile.bottom)
    return np.outer(down, across).ravel().astype(np.float32)


def _taper(positions: np.ndarray, start: float, end: float) -> np.ndarray:
    """Level over the middle third, and falling to nothing just outside each end."""
    reach = (end - start) / 2 + 0.02
    return np.clip(1.5 * (1 - np.abs(positions - (start + end) / 2) / reach), 0, 1)
