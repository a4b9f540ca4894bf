"""The note in a FHIR R4 DocumentReference or DiagnosticReport. An attachment's `url` is never fetched."""

import base64
import hashlib
from collections.abc import Iterator
from email.message import EmailMessage
from typing import Any

from clinmlm.notes.filters import Filters
from clinmlm.notes.formats.record import Record
from clinmlm.notes.note import BAD, NO_INLINE_TEXT, Dropped, Note, Part
from clinmlm.notes.settings import NoteSettings

RESOURCE_TYPE = "resourcetype"  # a record's own keys are in lower case
SAME_ATTACHMENT = "attachment "  # starts the group of a patient's resources that hold one text
_READABLE = ("text/plain", "text/html", "application/xhtml+xml", "text/rtf", "application/rtf")  # in order of choice
_KEPT_BY = ("resourcetype", "type", "category", "code", "status", "docstatus")


def read_resource(record: Record, settings: NoteSettings, filters: Filters) -> Iterator[Note | Part | Dropped]:
    """Servers offer one report as both kinds of resource. So reports wait as parts, and documents leave a mark."""
    kind = record.values[RESOURCE_TYPE]
    if kind not in ("DocumentReference", "DiagnosticReport"):
        yield Dropped("other_fhir_resource")
        return
    try:
        note = _note(record, settings, filters)
    except (KeyError, TypeError, AttributeError, ValueError, RecursionError):
        note = Dropped(BAD, f"{record.place}: has no content with an attachment in base64; export it again")
    if isinstance(note, Note):
        digest = hashlib.blake2b(f"{note.patient} {note.text}".encode(errors="replace"), digest_size=16).hexdigest()
        if kind == "DiagnosticReport":
            yield Part(SAME_ATTACHMENT + digest, record.place, note.id, note.patient, note.text, date=note.date)
            return
        yield Part(SAME_ATTACHMENT + digest, "")
    yield note


def _note(record: Record, settings: NoteSettings, filters: Filters) -> Note | Dropped:
    place, resource, _ = record
    note_id = str(resource.get("id") or place)
    status = str(resource.get("status") or "current").strip().lower()
    if "entered-in-error" in (status, resource.get("docstatus")) or status == "cancelled":
        return Dropped("flagged_as_error", note_id=note_id)
    is_document = resource[RESOURCE_TYPE] == "DocumentReference"
    if is_document and status != "current" and not settings.keep_superseded:
        return Dropped("superseded", note_id=note_id)
    if filters and (dropped := filters.verdict(place, _as_row(resource), "date")):
        return dropped
    given = [item["attachment"] for item in resource["content"]] if is_document else resource.get("presentedform", [])
    attachments = [(*_media_type(attachment), attachment.get("data")) for attachment in given]
    if usable := [attachment for attachment in attachments if attachment[0] in _READABLE and attachment[2]]:
        _, charset, data = min(usable, key=lambda attachment: _READABLE.index(attachment[0]))
        octets = base64.b64decode("".join(data.split()), validate=True)
        try:
            text = octets.decode(charset or settings.encoding).removeprefix("\ufeff")
        except (ValueError, LookupError):
            return Dropped(BAD, f"{place}: its attachment does not decode; mend its charset, or give --encoding")
    elif not (text := resource.get("conclusion", "").strip()):
        fault = f"{place}: its attachment is a link, a PDF or the like; export it inline, as text, HTML or RTF"
        return Dropped(NO_INLINE_TEXT, fault) if attachments else Dropped("empty", note_id=note_id)
    date = filters.date_of(_day(resource))
    return Note(note_id, _patient(resource.get("subject") or {}), text, date=date)


def _media_type(attachment: dict[str, Any]) -> tuple[str, str | None]:
    if (given := attachment.get("contentType") or "text/plain") == "text/plain":
        return given, None
    header = EmailMessage()
    header["content-type"] = given
    return header.get_content_type(), header.get_content_charset()


def _patient(subject: dict[str, Any]) -> str | None:
    """`Patient/p1`, `https://host/Patient/p1/_history/2` and `urn:uuid:p1` are all `p1`."""
    reference = subject.get("reference") or (subject.get("identifier") or {}).get("value") or ""
    return reference.partition("/_history")[0].rpartition("Patient/")[2].removeprefix("urn:uuid:") or None


def _as_row(resource: dict[str, Any]) -> dict[str, Any]:
    """What the filters look at."""
    return {name: list(_terms(resource.get(name))) for name in _KEPT_BY} | {"date": _day(resource)}


def _day(resource: dict[str, Any]) -> Any:
    """The time of care comes before the time of filing."""
    context = given if isinstance(given := resource.get("context"), dict) else {}  # R5 has a list of encounters
    period = context.get("period") or resource.get("effectiveperiod") or {}
    return resource.get("effectivedatetime") or period.get("start") or resource.get("date") or resource.get("issued")


def _terms(concept: Any) -> Iterator[str]:
    """Its codes, their names, and its own text."""
    if isinstance(concept, str):
        yield concept
    elif isinstance(concept, list | dict):
        parts = concept if isinstance(concept, list) else map(concept.get, ("coding", "code", "display", "text"))
        yield from (term for part in parts for term in _terms(part))
