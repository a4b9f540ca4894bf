"""`clinmlm vocabulary`: a copy of a model, with a tokenizer that suits the notes.

With SentencePiece, a sign directly after an added word gains a word-start mark. A new tokenizer's ids may differ from
run to run, and it needs much more pretraining than added words do.
"""

from clinmlm.core.encoders.pretrained import load_tokenizer
from clinmlm.core.encoders.run_weights import held_model
from clinmlm.core.storage.folders import new_folder
from clinmlm.preprocessing.settings import VocabularySettings
from clinmlm.preprocessing.steps.selection import sampled_notes
from clinmlm.preprocessing.vocabulary import heldout_notes, make_tokenizer
from clinmlm.workflows.analysis.pieces import count_pieces, tagged_texts
from clinmlm.workflows.refitting import save_refitted


def change_vocabulary(settings: VocabularySettings) -> dict[str, tuple[object, object]]:
    """Gives each figure, before and after."""
    with held_model(settings.model) as model, new_folder(settings.output) as folder:
        settings = settings.but(model=model)
        old, notes = load_tokenizer(settings.model, settings.keep_case), sampled_notes(settings)
        new = make_tokenizer(settings, notes)
        tallies = count_pieces(tagged_texts(heldout_notes(settings, notes), settings), {"before": old, "after": new})
        before, after = (tally.figures() for tally in tallies.values())
        change = {"tokens before": len(old), "newly trained": bool(settings.new_size)}
        change |= {"least patients or notes behind a word": settings.min_patients}
        measured = {f"held-out {name}": value for name, value in after.items() if value}
        save_refitted(settings.model, new, folder, change | measured)
    return {"tokens": (len(old), len(new))} | {f"held-out {name}": (before[name], after[name]) for name in before}
