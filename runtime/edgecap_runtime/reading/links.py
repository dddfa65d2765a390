"""Where the links in a code's text lead. Nothing here opens one."""

import re

from ada_url import URL

_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*:", re.IGNORECASE)
_WEB_SCHEMES = ("http:", "https:", "ftp:")
_LINK_IN_TEXT = re.compile(r"\b(?:https?:|www\.)\S+", re.IGNORECASE)
_BARE_ADDRESS = re.compile(r"(?:[^\s/:.]+\.)+[^\W\d]{2,}(?::\d+)?(?:[/?#]\S*)?")


def hosts_in(text: str) -> list[str]:
    """As a browser would find them, by the WHATWG's rules, and with other alphabets in their ASCII form.

    Those rules see through a name before an @, a backslash, a tab or a line break, and escaped letters.
    """
    text = text.strip()
    if host := _host(text):
        links = _LINK_IN_TEXT.findall(text.partition(" ")[2])
        return list(dict.fromkeys([host, *filter(None, map(_host_of_any, links))]))
    if _BARE_ADDRESS.fullmatch(text) and "@" not in text.partition("/")[0]:  # or else it is an email address
        links = [text]
    elif _SCHEME.match(text) and len(text.split()) == 1:
        links = []  # it is for a program, which need not go to any address that it mentions
    else:
        links = [link.rstrip(".,;!)") for link in _LINK_IN_TEXT.findall(text)]
    return list(dict.fromkeys(filter(None, map(_host_of_any, links))))


def _host_of_any(link: str) -> str:
    return _host(link if link.lower().startswith(_WEB_SCHEMES) else f"http://{link}")


def _host(link: str) -> str:
    try:
        url = URL(link)
    except ValueError:
        return ""
    return str(url.hostname).rstrip(".") if url.protocol in _WEB_SCHEMES else ""
