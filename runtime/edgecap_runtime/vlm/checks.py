"""Decides which of a model's words the wearer hears, and with how much doubt."""

from collections.abc import Sequence

from edgecap_runtime import safety
from edgecap_runtime.camera.frame_filter import CRISP_FROM
from edgecap_runtime.language.en import messages, open_messages, open_questions
from edgecap_runtime.language.en.refusal_messages import Refusal
from edgecap_runtime.language.en.spelling import words_of
from edgecap_runtime.model.heads.presence import Detections
from edgecap_runtime.model.lexicon import PERSON
from edgecap_runtime.reply import Reply
from edgecap_runtime.vlm.confidence import (
    PLAIN_FROM,
    Evidence,
    Guess,
    confidence,
    has_unknown_word,
    hedged_from,
    is_about_a_kind,
    is_printed,
)

# The presence head can bear out that a thing is there, but not that it is the answer.
_SURE_ITSELF = 0.9
_MOST_WORDS = 20  # of a server's answer


def view_refusal(question: str, evidence: Evidence, printed: Sequence[str] = ()) -> Refusal | None:
    detections = evidence.detections
    is_about_colour = open_questions.mentions_a_colour(question)
    return safety.model_view_refusal(detections.as_subject, printed) or (
        colour_refusal(detections) if is_about_colour else None
    )


def needs_print(question: str, guess: Guess, evidence: Evidence) -> bool:
    """Whether OCR is worth the wait: it may bear the answer out, or show that an unknown word is a drug's name."""
    form = open_questions.form_of(question)
    at_best = [guess.text]
    is_enough = confidence(question, guess, evidence) >= hedged_from(question, evidence)
    could_help = confidence(question, guess, evidence, at_best) >= hedged_from(question, evidence, at_best)
    return could_help and (form == "name" or not is_enough or has_unknown_word(guess.text, evidence.detections))


def may_reassure(question: str) -> bool:
    """Whether some answer of ours or of a server's could be spoken that reassures, or that denies anything."""
    form = open_questions.form_of(question)
    if form == "count" or safety.model_refusal(question, form, is_a_server=True):
        return False
    if form in ("yes_no", "either"):
        return safety.model_may_judge(question)
    return not _takes_only_names(question)


def _takes_only_names(question: str) -> bool:
    is_about_colour = open_questions.form_of(question) == "colour"
    return is_about_colour or safety.model_may_only_name(question, open_questions.asks_for_a_kind(question))


def may_answer(question: str, text: str, evidence: Evidence, printed: Sequence[str]) -> bool:
    """Whether these words may be spoken at all, however sure the model is."""
    words = open_questions.answer_words(text)
    is_about_colour = open_questions.form_of(question) == "colour"
    if open_questions.says_nothing(text, question) or view_refusal(question, evidence, printed):
        return False
    if is_about_colour and open_questions.HUES.isdisjoint(words):
        return False
    if _takes_only_names(question) and has_unknown_word(text, evidence.detections):
        return False
    if open_questions.HUES.issuperset(words) and colour_refusal(evidence.detections):
        return False
    is_about_a_look = open_questions.LOOKS.issuperset(words)
    shows_person = evidence.detections.probabilities.get(PERSON, 1.0) >= safety.PERSON_POSSIBLE
    return safety.model_may_say(text, shows_person and not is_about_a_look)


def checked_answer(
    question: str, guess: Guess, evidence: Evidence, printed: Sequence[str], gendered: bool
) -> Reply | None:
    probability = confidence(question, guess, evidence, printed)
    if probability < hedged_from(question, evidence, printed):
        return None
    if not may_answer(question, guess.text, evidence, printed):
        return None
    # Only its label tells what is in a carton.
    lacks_its_label = is_about_a_kind(question, evidence) and not is_printed(guess.text, printed)
    is_sure = probability >= PLAIN_FROM and guess.probability >= _SURE_ITSELF
    is_plain = is_sure and evidence.quality.sharpness >= CRISP_FROM and not lacks_its_label
    phrase = _as_spoken(guess.text, gendered)
    text = messages.as_sentence(phrase if is_plain else messages.maybe(phrase))
    return Reply("answer", text, is_hedged=not is_plain, source="model")


def checked_server_answer(
    question: str, text: str, evidence: Evidence, printed: Sequence[str], gendered: bool
) -> Reply | None:
    """Always hedged, since a server gives no probability that we have fitted."""
    form = open_questions.form_of(question)
    phrase = None
    if form == "yes_no" and (is_so := open_questions.yes_or_no(text)) is not None:
        if safety.model_may_affirm(question) if is_so else safety.model_may_deny(question):
            phrase = open_messages.YES if is_so else open_messages.NO
    elif form == "count":
        count = open_questions.count_in(text)
        phrase = str(count) if count else None  # none at all would state an absence
    elif len(words_of(text)) <= _MOST_WORDS:
        asked = "" if form == "either" else question  # one of two is rightly answered in the question's own words
        phrase = _as_spoken(text, gendered) if may_answer(asked, text, evidence, printed) else None
    if not phrase or view_refusal(question, evidence, printed):
        return None
    return Reply("answer", open_messages.server_says(phrase), is_hedged=True, source="server")


def adds_to(answers: Sequence[Reply], reply: Reply, detections: Detections) -> bool:
    """Not if it repeats them, even by a synonym, nor if it is a rival to a name that our own head is sure of."""
    lexicon = detections.lexicon
    told = " ".join(each.text for each in answers)
    named = set(lexicon.named_in(words_of(reply.text)))
    if open_questions.says_nothing(reply.text, already=told):
        return False
    if reply.source == "server" or not named or has_unknown_word(open_questions.without_doubt(reply.text), detections):
        return True
    sure = lexicon.named_in(words_of(" ".join(each.text for each in answers if each.kind == "answer" and each.is_sure)))
    families = {lexicon.things[name].broader for name in sure} - {None}
    is_a_rival = any(lexicon.things[name].broader in families for name in named)
    return not (is_a_rival or named <= lexicon.with_implied(lexicon.named_in(words_of(told))))


def colour_refusal(detections: Detections) -> Refusal | None:
    return safety.colour_refusal(detections.probabilities, detections.lexicon.by_phrase)


def _as_spoken(text: str, gendered: bool) -> str:
    return safety.anonymous(open_questions.in_our_spelling(text), gendered)
