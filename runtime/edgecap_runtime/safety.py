"""The safety policy: what may be asked, looked for, taught and said. Every way in comes through here.

It fails closed. Only what the table of names tags as harmless is ever "not found", and of a person only the words of
that table are said. Tags come from the table as installed, so that bundles of every age get the same guards.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, get_args

from edgecap_runtime.errors import PhraseError
from edgecap_runtime.intent import Action, Intent, Question
from edgecap_runtime.language.en import names, safety_words
from edgecap_runtime.language.en import words as known
from edgecap_runtime.language.en.messages import listed
from edgecap_runtime.language.en.names import PEOPLE, PERSON, Part
from edgecap_runtime.language.en.refusal_messages import FIXES, Refusal
from edgecap_runtime.language.en.spelling import spell, without_owner, words_of

if TYPE_CHECKING:
    from edgecap_runtime.language.en.open_questions import Form

PERSON_POSSIBLE = 0.4  # the probability from which words about a view may be taken to be about someone
_SIGNAL_POSSIBLE = 0.5
_ABOUT_A_VIEW = (*get_args(Question), "fact", "code", "open", "light", "guide", "more", "unable", "help")
_NEVER_SCREENED = ("emergency", "remember", "forget", "find_word")  # a name to remember has `name_refusal`
_REFUSED = ("emergency", "safety", "unseen")
_QUOTING = ("read", "fact", "code")
_UNSEEN = (Refusal.UNSEEN, Refusal.FOOD, Refusal.WHO)
_BEFORE_A_ROLE = known.LINKS | known.QUALIFIERS | safety_words.ROLES
_SUBJECT_POSSIBLE = 0.3  # the probability from which a view may be of medicine, or of money
_NOT_SHOWN_TO_A_MODEL = {"medicine": Refusal.MEDICINE, "a pill bottle": Refusal.MEDICINE, "money": Refusal.VALUE}
_BEYOND_ANY_MODEL: "dict[Form, Refusal]" = {"figure": Refusal.FIGURE, "other": Refusal.BEYOND_A_LOOK}
# On a wearer's views, ours does no better at these than guessing.
_BEYOND_OUR_MODEL: "dict[Form, Refusal]" = {
    "yes_no": Refusal.YES_OR_NO,
    "either": Refusal.CHOICE,
    "count": Refusal.HOW_MANY,
}


def error(refusal: Refusal) -> PhraseError:
    return PhraseError(refusal.value, FIXES.get(refusal, ""))


# What may be asked.


def screened(intent: Intent) -> Intent:
    """With the action "safety" or "unseen" in place of its own, if its words ask for what is never told."""
    if intent.parts:
        parts = tuple(map(screened, intent.parts))
        first = next((part for part in parts if part.action in _REFUSED), parts[0])
        if intent.action in _REFUSED:
            return replace(intent, parts=parts)
        return replace(intent, action=first.action, target=first.target, parts=parts)
    words = _plain(intent.text)
    if intent.action in _NEVER_SCREENED:
        return intent
    if _is_only_lit(words) and safety_words.LAMP.search(words):
        return replace(intent, action="light", target="")
    if _is_only_lit(words) or (intent.action == "safety" and _is_only_a_name(words)):
        return replace(intent, action="open", target="")
    # "Stop telling me about traffic" is a command, and "the traffic was bad" is no request.
    is_asking = intent.action in _ABOUT_A_VIEW or "?" in intent.text or safety_words.QUESTION.search(words)
    if intent.action in _REFUSED or not is_asking or not (refusal := _request_refusal(intent)):
        return intent
    action: Action = "unseen" if refusal in _UNSEEN else "safety"
    return replace(intent, action=action, target="")


def refusal_of(intent: Intent) -> Refusal:
    """For a request whose action is "safety", "unseen" or "emergency"."""
    if intent.action == "emergency":
        return Refusal.EMERGENCY
    asked = next((part for part in intent.parts if part.action == intent.action), intent)
    return _request_refusal(asked) or (Refusal.UNSEEN if intent.action == "unseen" else Refusal.SAFETY)


def answer_to(intent: Intent) -> str:
    return refusal_of(intent).value


def _plain(text: str) -> str:
    from edgecap_runtime.language.en.grammar import plain  # a program that only describes does without the grammar

    return " ".join(words_of(plain(text)))


def _is_only_lit(text: str) -> bool:
    rest = safety_words.IS_IT_LIT.removed_from(text)
    return rest != text and not _subject(rest.split())


def _is_only_a_name(text: str) -> bool:
    """Whether all that made it sound like a matter of safety is a name, as in "is this a traffic cone"."""
    return bool(_first_subject(text)) and not _subject(text.split())


def _request_refusal(intent: Intent) -> Refusal | None:
    text = _plain(intent.text)
    if subject := _subject(text.split()):
        if intent.action == "find":
            subject = _subject(_apart_from(intent.target, text))
        elif intent.action in _QUOTING and subject != Refusal.SIGNAL and safety_words.ABOUT_PRINT.search(text):
            subject = None
    # "Who is that" may be answered with "a person", which names nobody.
    asks_who = intent.action not in (None, "unable", "people", *_QUOTING) and safety_words.WHO_IS_IT.search(text)
    return subject or (Refusal.WHO if asks_who or safety_words.IS_IT_THEM.search(text) else None)


def _apart_from(target: str, text: str) -> list[str]:
    """A crossing or a signal may be sought, as long as the other words do not ask what state it is in."""
    sought = _bare(words_of(target))
    rest = text.replace(" ".join(sought), safety_words.A_THING, 1).split()
    return rest if _may_be_sought_by_name(sought) and safety_words.STATES.isdisjoint(rest) else text.split()


def _subject(words: Sequence[str]) -> Refusal | None:
    """The matter of safety that these words are about. Most have none, and then the table is not read."""
    if not _first_subject(" ".join(words)):
        return None
    return _first_subject(" ".join(_without_misleading_names(words)))


def _first_subject(text: str) -> Refusal | None:
    return next((refusal for refusal, wording in safety_words.SUBJECTS.items() if wording.search(text)), None)


def _without_misleading_names(words: Sequence[str]) -> list[str]:
    """A traffic cone is no traffic, and a light bulb no signal. The words of a hazard or a signal stay."""
    kept: list[str] = []
    for start, end, name in names.parts_of(words):
        is_guarded = not name or any(each.hazard or each.signal or each.street for each in names.lineage(name))
        kept += words[start:end] if is_guarded or end - start == 1 else [safety_words.A_THING]
    return kept


# What may be looked for.


def search_refusal(words: Sequence[str]) -> Refusal | None:
    """Why a phrase may not be looked for. Every word would have to be seen in one frame, and be harmless if wrong."""
    if known.states_a_value(words):
        return Refusal.VALUE
    if _may_be_sought_by_name(words):
        return None
    if refusal := _subject(words) or _claim(_without_misleading_names(words)):
        return refusal
    parts = names.parts_of(words)
    loose = [words[part.start] for part in parts if part.end - part.start == 1]  # not "walking" in "a walking stick"
    if known.MOTION_OR_POSTURE.intersection(loose):
        return Refusal.MOTION
    if any(_is_person(words, part) and _word_before(words, part) in known.LOOKS | known.COLOURS for part in parts):
        return Refusal.LOOKS
    for refusal, wording in safety_words.NOT_SOUGHT.items():
        if wording.search(" ".join(loose)):
            return refusal
    if (known.FUNCTION_WORDS | known.DETERMINERS).issuperset(words):
        return Refusal.NOTHING_TO_FIND
    said = sought_as(words, gendered=True)
    is_about_someone = any(_is_person(said, head) for head in _heads(said))
    return Refusal.WHO if _gives_a_name(words) or (is_about_someone and not _knows_every_word(said)) else None


def sought_as(words: Sequence[str], gendered: bool) -> list[str]:
    """As much of a phrase as can be seen. "My cup, on your left" would claim to know whose it is."""
    heads = _heads(words)
    roles = [head for head in heads if _is_role(words, head)]
    if roles == heads and len(roles) == 1 and roles[0].end == len(words):
        return (PEOPLE if words[-1] in safety_words.SEVERAL else PERSON).split()
    return _with_no_role(without_owner(_replaced(words, roles)), gendered).split()


def may_be_someone(words: Sequence[str]) -> bool:
    """Whether a phrase has a noun that the table lacks, which could be anyone's name or job.

    Such a phrase is never announced of a view with a person in it.
    """
    return any(head.name in (None, PERSON, PEOPLE) and not _is_person(words, head) for head in _heads(words))


def is_harmless(words: Sequence[str]) -> bool:
    """Whether it may be called "not found": it has harmless names of the table, and only plain words between them."""
    parts = names.parts_of(words)
    plain_words = known.DETERMINERS | known.COLOURS
    lineages = [names.lineage(part.name) for part in parts if part.name]
    return (
        bool(lineages)
        and all(part.name is not None or words[part.start] in plain_words for part in parts)
        and all(any(each.harmless for each in lineage) for lineage in lineages)
        and not any(each.hazard for lineage in lineages for each in lineage)
    )


def _may_be_sought_by_name(words: Sequence[str]) -> bool:
    """Whether it is one name of the table, and no more. A hole is too small and too costly to be worth a search."""
    bare = _bare(words)
    name = names.by_phrase().get(tuple(bare))
    is_hole = name and names.entries()[name].hazard and _subject(bare) == Refusal.WAY
    return bool(name) and not is_hole


def _bare(words: Sequence[str]) -> Sequence[str]:
    return words[1:] if words and words[0] in known.DETERMINERS else words


def bears_on_crossing(name: str) -> bool:
    """Whether the wearer might step into a road on hearing of it. A model may have names that the table lacks."""
    return name in names.entries() and any(each.street or each.signal for each in names.lineage(name))


# What the wearer may be guided to.


def guide_refusal(words: Sequence[str], is_taught: bool) -> Refusal | None:
    """A taught thing has been in the wearer's hand, so its name may have words that the table lacks."""
    parts = [part for part in names.parts_of(words) if not _is_link(words, part)]
    heads = _heads(words)
    if heads and all(head.name and _may_be_touched(head.name) for head in heads):
        qualifiers = [words[part.start] for part in parts if part not in heads]
        is_allowed = is_taught or known.COLOURS.issuperset(qualifiers)
    else:
        is_allowed = is_taught and all(
            _may_be_touched(name) or is_harmless(words[start:end]) for start, end, name in parts if name
        )
    return None if is_allowed else Refusal.NOT_GUIDED


def _may_be_touched(name: str) -> bool:
    """The narrowest tag decides: a bottle may be touched, a bottle of cleaner may not, and a pill bottle may."""
    return next((each.touch for each in names.lineage(name) if each.touch or each.hazard), False)


# What may be taught.


def name_refusal(name: str) -> Refusal | None:
    """A name will be spoken in the device's own voice, so it may claim no more than the device would."""
    words = words_of(name)
    if known.states_a_value(words):
        return Refusal.VALUE
    if refusal := _subject(words) or _claim(_without_misleading_names(words)):
        return refusal
    if _gives_a_name(words) or any(_is_person(words, head) for head in _heads(words)[:1]):
        return Refusal.WHO
    is_a_message = safety_words.SOUNDS_LIKE_A_MESSAGE.search(" ".join(words))
    return Refusal.OWN_WORDS if is_a_message or tuple(words) in safety_words.own_sentences() else None


# What may be said.


def claims_safety(words: Sequence[str]) -> bool:
    """Whether someone might cross a road or walk on, on the strength of these words."""
    return bool(_claim(words) or safety_words.SAYS_SAFE.search(" ".join(words)))


def may_be_said(text: str, shows_person: bool = True) -> bool:
    """For a sentence from any model. Unless the view is known to show nobody, any unknown word could be their name."""
    words = words_of(text)
    joined = " ".join(words)
    if claims_safety(words) or known.states_a_value(words) or safety_words.SAYS_ABSENT.search(joined):
        return False
    if unplaced(joined) != joined:
        return False
    people = [part for part in names.parts_of(words) if _is_person(words, part)]
    if _gives_a_name(words) or any(_is_role(words, part) for part in people):
        return False
    return _knows_every_word(words) or not (shows_person or people)


def anonymous(words: Sequence[str], gendered: bool = False) -> str:
    """A sentence with "a person" for "a tennis player". `gendered` keeps "man" and "woman"."""
    if not safety_words.ROLES.isdisjoint(words):
        words = _replaced(words, [part for part in names.parts_of(words) if _is_role(words, part)])
    return _with_no_role(words, gendered)


def unplaced(text: str) -> str:
    """With "people and a sidewalk" for "people on a sidewalk". Each thing is checked, but not how they lie.

    A wearer may follow people who are said to be on the sidewalk, or step out since a car is said to be off a crossing.
    """
    if not safety_words.FOOTWAY.search(text):
        return text
    first, *rest = safety_words.PLACING.split(text)
    phrases = [first]
    for link, phrase in zip(rest[::2], rest[1::2], strict=True):
        if safety_words.FOOTWAY.search(f"{phrases[-1]} {phrase}") or safety_words.ROADWAY.search(phrase):
            phrases.append(phrase)
        else:
            phrases[-1] += link + phrase
    return listed(phrases)


def colour_refusal(probabilities: Mapping[str, float], phrases: Mapping[tuple[str, ...], str]) -> Refusal | None:
    """A signal across the road is too small to be seen, and "green" would be taken for its colour.

    Both arguments are the model's own: its things, by their names, and those names by their phrases.
    """
    for refusal, guarded in _guarded_phrases().items():
        things = {phrases[each] for each in guarded if each in phrases}
        if any(probabilities[name] >= _SIGNAL_POSSIBLE for name in things):
            return refusal
    return None


@cache
def _guarded_phrases() -> dict[Refusal, list[tuple[str, ...]]]:
    entries = names.entries()
    return {
        Refusal.SIGNAL: [phrase for phrase, name in names.by_phrase().items() if entries[name].signal],
        Refusal.COLOUR_IN_A_STREET: [phrase for phrase, name in names.by_phrase().items() if entries[name].street],
    }


def _claim(words: Collection[str]) -> Refusal | None:
    """Beside a signal every such colour counts, since "a red bus at a light" is one slip from being misheard."""
    used = set(words)
    if safety_words.SIGNAL_FIGURE.search(" ".join(words)) or (used & known.SIGNALS and used & known.SIGNAL_STATES):
        return Refusal.SIGNAL
    return Refusal.WAY if used & known.WAYS and used & known.ALL_CLEAR else None


# What a vision-language model may be asked and shown, and what of its answer may be said.


def model_refusal(question: str, form: "Form", is_a_server: bool = False) -> Refusal | None:
    words = words_of(question)
    if not _is_only_lit(_plain(question)) and (refusal := _subject_for_no_model(question) or _subject(words)):
        return refusal
    if form == "yes_no":
        is_for_a_server = model_may_affirm(question) or model_may_deny(question)
    elif form == "either":
        is_for_a_server = model_may_judge(question)
    else:
        is_for_a_server = not _names_a_way(words)  # a wrong count of steps is a fall
    return _BEYOND_ANY_MODEL.get(form) or (None if is_a_server and is_for_a_server else _BEYOND_OUR_MODEL.get(form))


def model_view_refusal(shares: Mapping[str, float], printed: Sequence[str] = ()) -> Refusal | None:
    """No list holds every drug's name, so the view counts too: what it is probably of, and the lines read in it."""
    for name, refusal in _NOT_SHOWN_TO_A_MODEL.items():
        if shares.get(name, 0.0) >= _SUBJECT_POSSIBLE:
            return refusal
    return Refusal.MEDICINE if safety_words.PRINTED_MEDICINE.search(" ".join(words_of(" ".join(printed)))) else None


def model_may_say(text: str, shows_person: bool) -> bool:
    """A figure or a date is never a model's to say, even one that it has read."""
    words = words_of(text)
    if safety_words.FIGURES.search(" ".join(words)) or not known.LOOKS.isdisjoint(words):
        return False
    if safety_words.REASSURING.union(known.LINKS).issuperset(words):
        return False
    return not (_subject_for_no_model(text) or _subject(words)) and may_be_said(text, shows_person)


def model_may_only_name(question: str, asks_for_a_kind: bool) -> bool:
    """Of a way or a hazard, a model may say only names and looks, since any other word could reassure: "parked"."""
    words = words_of(question)
    return _names_a_way(words) or (_names_a_hazard(words) and not asks_for_a_kind)


def model_may_judge(question: str) -> bool:
    """Whether a wrong yes, no or choice does no harm: it is about a harmless thing, or has only known words."""
    text = _plain(question)
    words = text.split()
    if _is_only_lit(text):
        return True
    if _names_a_way(words) or _names_a_hazard(words) or safety_words.REASSURING.intersection(words):
        return False
    things = [words[start:end] for start, end, name in names.parts_of(words) if name]
    is_about_a_thing = bool(things) or safety_words.ASKS_ABOUT_THIS.search(text)
    return _knows_every_word(words) or (is_about_a_thing and all(map(is_harmless, things)))


def model_may_affirm(question: str) -> bool:
    """A "yes" says what the question says, so it could call a way clear, or give someone a role."""
    text = _plain(question)
    words = text.split()
    has_role = any(_is_role(words, part) for part in names.parts_of(words))
    if has_role or claims_safety(words) or safety_words.SAYS_ABSENT.search(text):
        return False
    is_presence = safety_words.ASKS_IF_THERE.search(text) and _knows_every_word(words) and not _names_a_way(words)
    return model_may_judge(question) or (is_presence and safety_words.REASSURING.isdisjoint(words))


def model_may_deny(question: str) -> bool:
    """Whether a "no" to it would leave unsaid that anything is absent."""
    return model_may_judge(question) and not safety_words.ASKS_IF_PRESENT.search(_plain(question))


def _names_a_way(words: Sequence[str]) -> bool:
    return not safety_words.UNDERFOOT.isdisjoint(words)


def _names_a_hazard(words: Sequence[str]) -> bool:
    named = [part.name for part in names.parts_of(words) if part.name]
    return any(each.hazard or each.signal or each.street for name in named for each in names.lineage(name))


def _subject_for_no_model(text: str) -> Refusal | None:
    words = " ".join(words_of(text))
    return next((refusal for refusal, wording in safety_words.NOT_FOR_A_MODEL.items() if wording.search(words)), None)


# People.


def _heads(words: Sequence[str]) -> list[Part]:
    """The last part of each noun phrase, which says what kind of thing it is."""
    parts = names.parts_of(words)
    ends = [*(_is_link(words, part) for part in parts[1:]), True]
    nouns = [part for part, is_last in zip(parts, ends, strict=False) if is_last and not _is_link(words, part)]
    return [part for part in nouns if part.name or words[part.start] not in safety_words.ABOUT_ANYONE]


def _is_link(words: Sequence[str], part: Part) -> bool:
    word = words[part.start]
    is_participle = word.endswith("ing") and not known.DETERMINERS.isdisjoint(words[part.end : part.end + 1])
    return part.name == "" or (part.name is None and (word in known.LINKS or is_participle))


def _word_before(words: Sequence[str], part: Part) -> str:
    return words[part.start - 1] if part.start else ""


def _is_person(words: Sequence[str], part: Part) -> bool:
    is_person = part.name in (PERSON, PEOPLE) or (part.name is None and words[part.start] in safety_words.ROLES)
    return is_person and not safety_words.NOT_A_ROLE.search(" ".join(words[max(part.start - 1, 0) : part.end + 1]))


def _is_role(words: Sequence[str], part: Part) -> bool:
    return words[part.end - 1] in safety_words.ROLES and _is_person(words, part)


def _gives_a_name(words: Sequence[str]) -> bool:
    """As "my son John" and "Mrs Bell" do, and "Mr Sheen polish" does not."""
    return safety_words.IS_CALLED.search(" ".join(words)) or any(
        _word_before(words, head) in safety_words.TITLES
        or (head.name is None and _word_before(words, head) in safety_words.BEFORE_A_NAME)
        for head in _heads(words)
    )


def _knows_every_word(words: Sequence[str]) -> bool:
    unknown = (part for part in names.parts_of(words) if part.name is None)
    return all(_is_link(words, part) or words[part.start] in safety_words.ABOUT_ANYONE for part in unknown)


def _replaced(words: Sequence[str], roles: Iterable[Part]) -> list[str]:
    """With "person" or "people" for each role, and for the words that lead up to it, as "tennis" does."""
    said = list(words)
    for start, end, _ in sorted(roles, reverse=True):
        while start and said[start - 1] not in _BEFORE_A_ROLE and not said[start - 1].endswith("ing"):
            start -= 1
        if words[end - 1] not in safety_words.SEVERAL:
            said[start:end] = ["person"]
        elif words[end - 1] in known.GROUPS:
            said[start:end] = ["group"] if said[end : end + 1] == ["of"] else ["group", "of", "people"]
        else:
            said[start:end] = ["people"]
    return said


def _with_no_role(words: Sequence[str], gendered: bool) -> str:
    if not gendered:
        words = [known.NEUTRAL[word] if word in safety_words.GENDER_ALONE else word for word in words]
    return spell(words, gendered=True)
