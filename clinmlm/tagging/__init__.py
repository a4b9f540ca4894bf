"""Finds the events and times in a note. A model as the tagger is in `clinmlm.models`."""

from clinmlm.tagging.tagger import Tagger

__all__ = ["Tagger"]
