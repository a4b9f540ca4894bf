"""RTF and HTML as the plain text that their reader sees. Struck, deleted and hidden text is left out.

What stays: clinical `<` and `>`, placeholders such as `<PERSON>`, text around and between documents, a form's values,
and footnotes, text boxes, headers and footers, each after its paragraph. Comments, pictures and a list's numbers go.
A superscript gets a `^`, a tick box is `☒` or `☐`, and letters in the font Symbol become what they show.

RTF that is cut off, does not fit its code page or holds an equation is a bad record, and so is HTML with a strike,
comment or style that never ends. No style sheet is fetched, and no script is run.
"""

import re
from html import unescape

from clinmlm.notes.markup.glyphs import MarkupError, tidied
from clinmlm.notes.markup.html import html_text
from clinmlm.notes.markup.html_source import holds_html
from clinmlm.notes.markup.rtf import RTF_START, rtf_text

__all__ = ["ENTITY", "MarkupError", "holds_markup", "plain_text"]

# Not every name that HTML knows, since `am&pm;` is plain text.
ENTITY = re.compile(
    r"&(?:nbsp|amp|lt|gt|le|ge|quot|apos|deg|micro|mu|plusmn|times|middot|bull|hellip|[lr][sd]quo|[mn]dash|[udlr]arr"
    r"|sup[23]|frac\d\d|[A-Za-z](?:acute|grave|circ|tilde|uml|ring|cedil|slash)|szlig|#\d{1,6}|#x[\da-fA-F]{1,5});"
)
_BLOB_END = re.compile(r"[\s\0]*+ocf_blob")  # which Cerner puts after a stored document


def holds_markup(text: str) -> bool:
    return RTF_START in text or holds_html(text)


def plain_text(text: str) -> str:
    """The same object, where it holds no markup. A note may hold several documents, with plain text between them."""
    if RTF_START not in text:
        return _without_html(text)
    parts, done = [], 0
    while (start := text.find(RTF_START, done)) >= 0:
        parts.append(_without_html(text[done:start]))
        document, done = rtf_text(text, start)
        parts.append(document)
        done = end.end() if (end := _BLOB_END.match(text, done)) else done
    return tidied("\n".join(filter(None, map(tidied, [*parts, _without_html(text[done:])]))))


def _without_html(text: str) -> str:
    if not holds_html(text):
        if "&" not in text or not ENTITY.search(text):
            return text
        text = ENTITY.sub(lambda entity: unescape(entity[0]), text).replace("\xa0", " ")
        if not holds_html(text):  # an export may have escaped its tags
            return text
    return html_text(text)
