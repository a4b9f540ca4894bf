import json
from typing import Any

from clinmlm.core.settings import parse_settings
from clinmlm.core.terminal import aligned
from clinmlm.studies.audit.settings import FORMAT_VERSION, AuditSettings

_LEAK = "The model remembers: its training notes can be told from the held-out ones. Treat it as patient data."
_NO_SIGN = "This attack did not tell training notes from held-out ones."
_LIMIT = "An audit can reveal a leak, but cannot rule one out: a stronger attack, or a rare note, may fare otherwise."


def run(argv: list[str]) -> None:
    settings = parse_settings(AuditSettings, argv, "audit")
    record, text = _overlap(settings) if settings.data else _membership(settings)
    print(json.dumps({"version": FORMAT_VERSION, **record}, indent=1) if settings.json else text)


def _membership(settings: AuditSettings) -> tuple[dict[str, Any], str]:
    from clinmlm.studies.audit.membership import audit_membership  # imports torch

    record = audit_membership(settings)
    low, high = record["auc_interval"]
    rate = record["true_positives_at_1_percent"]
    rows = [
        ["training notes", record["training_notes"]],
        ["held-out notes", record["heldout_notes"]],
        ["AUC of the likelihood ratio", f"{record['auc']:.3f} (95%: {low:.3f} to {high:.3f}; chance is 0.5)"],
        ["true positives at 1% false", "needs 100 held-out notes" if rate is None else f"{rate:.1%} (chance is 1%)"],
        ["AUC of the model's loss alone", f"{record['loss_alone_auc']:.3f}"],
    ]
    record["finding"] = f"{_LEAK if low > 0.5 else _NO_SIGN} {_LIMIT}"
    lines = [aligned(rows), "", record["finding"]]
    if not record["split_by_patient"]:
        lines.append("The notes named no patient, so one patient's may be on both sides, which hides memory.")
    return record, "\n".join(lines)


def _overlap(settings: AuditSettings) -> tuple[dict[str, Any], str]:
    from clinmlm.studies.audit.overlap import MOSTLY, PARTLY, RUN_PIECES, audit_overlap

    record = audit_overlap(settings)
    rows = [
        ["documents looked for", record["documents"]],
        [f"in the training text, {MOSTLY:.0%} or more", record["mostly"]],
        [f"in part, from {PARTLY:.0%}", record["partly"]],
        [f"too short to tell, under {RUN_PIECES} pieces", record["too_short"]],
        *([f"  {name}", f"{share:.0%}"] for name, share in record.get("found", {}).items()),
    ]
    hint = ["--show_ids names them."] if record["mostly"] + record["partly"] and not settings.show_ids else []
    return record, "\n".join([aligned(rows), *hint])
