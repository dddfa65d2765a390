"""Guides the wearer to a thing that was found, and tells where it is now.

Optical flow follows the thing in the main process, and the model only checks now and then that it is still there.
"""

import math
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from edgecap_runtime import safety
from edgecap_runtime.intent import Intent
from edgecap_runtime.language.en import guide_messages, messages
from edgecap_runtime.language.en.refusal_messages import Refusal
from edgecap_runtime.model.heads.windows import Window
from edgecap_runtime.model.vocabulary import tokenise
from edgecap_runtime.reply import Reply
from edgecap_runtime.requests.session import Session, Sought
from edgecap_runtime.requests.steps import FaultError, Steps, cue, decline, in_background, look, say, take_frame, wait
from edgecap_runtime.scene import questions
from edgecap_runtime.scene.following import Bearing, Track, way_out
from edgecap_runtime.scene.observation import Finding
from edgecap_runtime.utterance import Tone, Utterance

if TYPE_CHECKING:
    from edgecap_runtime.model.captioner import View
    from edgecap_runtime.scene.answers import Answers

_FOLLOW_EVERY_S = 0.1
_CHECK_EVERY_S = 1.5
_MISSES_TO_LOSE = 3  # checks in a row. A hand may pass in front of the thing
_MOVED_FOR_S = 0.2  # before a new direction is told
_SEARCH_REST_S = 0.15
_REMIND_EVERY_S = 15.0
_GIVE_UP_S = 60.0
_STEPS_TO_ANSWER = 5  # of the search, for "where is it now"

# One ear is enough: the pitch rises as the thing comes to the middle, and the tones quicken as it grows.
_EDGE_HERTZ = 400.0
_MIDDLE_HERTZ = 1200.0
_TONE_S = 0.06
_SIZES = (0.1, 0.5)  # shares of the view's side
_GAPS_S = (0.7, 0.2)  # between two tones, at those sizes
_MOST_PAN = 0.6


class _Sight(NamedTuple):
    """One step of the search."""

    finding: Finding
    track: Track | None  # if it was found
    hint: Reply | None  # if the view could not be used
    refusal: Refusal | None  # to guide to it


def whereabouts(intent: Intent, session: Session) -> Steps[None]:
    sought = _sought(session)
    if not sought:
        yield from decline(guide_messages.NOTHING_SOUGHT)
        return
    for _ in range(_STEPS_TO_ANSWER):
        sight = yield from _search_step(sought)
        if sight.track or sight.hint:
            break
    finding = sight.finding
    if sight.track:
        yield from _tell_found(sought, finding, sight.track)
    elif sight.hint:
        yield from say(sight.hint)
    else:
        yield from say(questions.found(finding))


def guide(intent: Intent, session: Session) -> Steps[None]:
    """To whatever was sought last. If that is refused, a search for it that goes on is left to go on."""
    sought = _sought(session)
    if not sought:
        yield from decline(guide_messages.NOTHING_SOUGHT)
        return
    sight = yield from _search_step(sought)
    if sight.refusal:
        yield from decline(sight.refusal.value)
        return
    session.running.search(None)
    if intent is not sought.guidance:  # or else it goes on after "louder", say
        sought.told = None
    # If another request cuts in, the watch is left set, and the table decides whether it goes on after that.
    sought.guidance = replace(intent, action="guide", target="")
    session.watch = sought.guidance
    ending = [guide_messages.NO_LONGER_GUIDING]
    try:
        yield from _keep_guiding(session, sought, sight)
    except FaultError as error:
        ending.insert(0, error.utterance)
    session.watch = None
    yield from say(Reply.of(*ending, kind="declined"))


def _sought(session: Session) -> Sought | None:
    """A search that the settings or the button started is newer than any request before it."""
    phrase = session.running.sought
    if phrase and not (session.sought and session.sought.phrase == phrase):
        session.sought = Sought(phrase, may_download=True)
    return session.sought


def _keep_guiding(session: Session, sought: Sought, sight: _Sight) -> Steps[None]:
    """Returns if the thing has not been seen for a long while."""
    yield from in_background(describes=False, is_endless=True)
    if not session.has_heard_of_obstacles:
        yield from cue(guide_messages.NO_OBSTACLES)
        sight = yield from _search_step(sought)  # which waits until that has been said
        session.has_heard_of_obstacles = True
    if not sight.track:
        yield from cue(messages.looking(sight.finding.name, still=False))
    while True:
        sight = yield from _until_found(session, sought, sight)
        if sight.refusal:  # by its look, now that it is in view
            yield from decline(sight.refusal.value)
        if sight.refusal or not sight.track:
            return
        if sought.told != Bearing.of(sight.track.box):
            yield from _tell_found(sought, sight.finding, sight.track)
        last_box = yield from _follow(session, sought, sight.track)
        name = sight.finding.name
        sight = yield from _search_step(sought)
        if not sight.track:  # it may only have been blurred for a moment
            way = way_out(last_box)
            yield from cue(
                guide_messages.went(name, way) if way else guide_messages.last_seen(name, *Bearing.of(last_box))
            )
            sought.told = None


def _until_found(session: Session, sought: Sought, sight: _Sight) -> Steps[_Sight]:
    started_at = session.now
    reminded_at = session.now
    while not sight.track and session.now - started_at < _GIVE_UP_S:
        if session.now - reminded_at >= _REMIND_EVERY_S:
            reminded_at = session.now
            yield from (say(sight.hint) if sight.hint else cue(messages.looking(sight.finding.name, still=True)))
        yield from wait(_SEARCH_REST_S)
        sight = yield from _search_step(sought)
    return sight


def _follow(session: Session, sought: Sought, track: Track) -> Steps[Window]:
    """Until the thing is lost. Gives its last box."""
    checked_at = session.now
    as_told_at = session.now
    sounded_at = -math.inf
    misses = 0
    while misses < _MISSES_TO_LOSE and track.is_in_view:
        bearing = Bearing.of(track.box)
        if bearing == sought.told:
            as_told_at = session.now
        is_quiet = not session.running.is_replying  # a tone that waited its turn would be out of date
        if is_quiet and session.now - checked_at >= _CHECK_EVERY_S:
            moved, is_there = yield from look(partial(_check, sought.phrase, sought.may_download, track), closely=True)
            checked_at = session.now
            misses = 0 if is_there else misses + 1
        else:
            if is_quiet and session.now - as_told_at >= _MOVED_FOR_S:
                sought.told = bearing
                yield from cue(guide_messages.moved(*bearing))
            elif is_quiet and session.now - sounded_at >= gap_s(track.box):
                sounded_at = session.now
                yield from cue(Utterance("status", "", tone=tone(track.box)))
            yield from wait(_FOLLOW_EVERY_S)
            moved = track.moved_to((yield from take_frame()))
        if not moved:
            break
        track = moved
    return track.box


def tone(box: Window) -> Tone:
    across, down = (each - 0.5 for each in box.middle)
    nearness = max(0.0, 1 - 2 * math.hypot(across, down))
    return Tone(_EDGE_HERTZ * (_MIDDLE_HERTZ / _EDGE_HERTZ) ** nearness, _TONE_S, pan=2 * across * _MOST_PAN)


def gap_s(box: Window) -> float:
    return float(np.interp(math.sqrt(box.area), _SIZES, _GAPS_S))


def _tell_found(sought: Sought, finding: Finding, track: Track) -> Steps[None]:
    sought.told = Bearing.of(track.box)
    text = guide_messages.found(finding.name, *sought.told, finding.is_sure)
    yield from say(Reply("answer", text, is_hedged=not finding.is_sure))


def _search_step(sought: Sought) -> Steps[_Sight]:
    return (yield from look(partial(_sight, sought.phrase, sought.may_download), closely=True))


def _sight(phrase: str, may_download: bool, answers: "Answers", view: "View") -> _Sight:
    target = answers.target(phrase, may_download).result()
    search = answers.search(target)
    finding = search.step(view, needs_box=True)
    refusal = safety.guide_refusal(tokenise(target.name), target.is_own)
    track = None
    if finding.found and finding.box:
        box = search.recentred(view, finding.box) or finding.box
        track = Track.start(view.frame, box)
        if target.is_own and not refusal:
            refusal = safety.guide_refusal_by_look(view.closer(box).detections.as_subject)
    hint = questions.hint(view.quality.flaw) if view.quality.flaw else None
    return _Sight(finding, track, hint, refusal)


def _check(
    phrase: str, may_download: bool, track: Track, answers: "Answers", view: "View"
) -> tuple[Track | None, bool]:
    moved = track.moved_to(view.frame)
    search = answers.search(answers.target(phrase, may_download).result())
    if moved and moved.is_in_view and (box := search.recentred(view, moved.box)):
        return replace(moved, box=box), True
    return moved, False
