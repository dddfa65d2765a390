"""What the wearer hears of the codes in a view."""

import unicodedata
from collections.abc import Sequence

from edgecap_runtime.language.en import code_messages, print_messages
from edgecap_runtime.language.en.print_speech import normalize
from edgecap_runtime.reading.code import Code
from edgecap_runtime.reading.code_names import NamedCode
from edgecap_runtime.reading.links import hosts_in
from edgecap_runtime.reading.passages import passages
from edgecap_runtime.reply import Reply, joined
from edgecap_runtime.utterance import Utterance

_MOST_TOLD = 3


def codes_reply(codes: Sequence[NamedCode]) -> Reply:
    """Of one or more."""
    replies = [_code_reply(each) for each in codes[:_MOST_TOLD]]
    if len(codes) > 1:
        replies.insert(0, _sentence(code_messages.several(len(codes), len(replies))))
    return joined(replies)


def _code_reply(named: NamedCode) -> Reply:
    code = named.code
    if named.name and named.source == "taught":
        name = _sentence(code_messages.taught_as(code_messages.kind_of(code.symbology), named.name))
        return name if code.gtin else joined([name, _quoted(code)])
    if named.name:
        listed = print_messages.quotable(_plain(named.name))
        text = code_messages.listed_as(listed)
        return _sentence(text, normalize(text), printed=listed)
    if not code.gtin:
        return _quoted(code)
    digits = code.text if code.text.isdigit() else code.gtin
    text = code_messages.table_failed(digits) if named.table_has_failed else code_messages.unknown(digits)
    return _sentence(text, code_messages.aloud(text), printed=digits)


def _quoted(code: Code) -> Reply:
    """Between the same opening and ending as any print."""
    kind = code_messages.kind_of(code.symbology)
    text = _plain(code.text)
    if not any(map(str.isalnum, text)):
        return _sentence(code_messages.not_text(kind))
    text = print_messages.quotable(text)
    hosts = hosts_in(code.text)
    spoken_hosts = [code_messages.address_aloud(host) for host in hosts]
    introduction = _sentence(code_messages.introduction(kind, hosts), code_messages.introduction(kind, spoken_hosts))
    written = f"{print_messages.TEXT_SAYS} {text} {print_messages.END_OF_TEXT.text}"
    quotation = Reply("quotation", written, spoken=tuple(passages([code_messages.aloud(text)])))
    return joined([introduction, *map(_sentence, code_messages.warnings(hosts)), quotation])


def _plain(text: str) -> str:
    """An invisible character or an ornate letter could hide words from `quotable`, or command the voice."""
    visible = "".join(filter(str.isprintable, " ".join(text.split())))
    as_heard = unicodedata.normalize("NFKC", visible)
    return visible if print_messages.quotable(as_heard) == as_heard.strip(", ") else as_heard


def _sentence(text: str, spoken: str = "", printed: str = "") -> Reply:
    """`printed` is what "spell that" spells."""
    said = " ".join((spoken or text).split())
    return Reply("answer", text, spoken=(Utterance("answer", said, resumed=said, printed=printed),))
