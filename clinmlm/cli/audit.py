import json
from typing import Any

from clinmlm.core.settings import parse_settings
from clinmlm.core.terminal import aligned
from clinmlm.studies.audit.settings import FORMAT_VERSION, AuditSettings
from clinmlm.studies.report.blocks import Section, Table

_LEAK = "The model remembers: its training notes can be told from the held-out ones. Treat it as patient data."
_NO_SIGN = "These attacks did not tell training notes from held-out ones."
_LIMIT = "An audit can reveal a leak, but cannot rule one out: a stronger attack, or a rare note, may fare otherwise."


def run(argv: list[str]) -> None:
    settings = parse_settings(AuditSettings, argv, "audit")
    record, text = _overlap(settings) if settings.labelled else _membership(settings)
    print(json.dumps({"version": FORMAT_VERSION, **record}, indent=1) if settings.json else text)


def _membership(settings: AuditSettings) -> tuple[dict[str, Any], str]:
    from clinmlm.studies.audit.membership import audit_membership  # imports torch

    record = audit_membership(settings)
    attacks = {"likelihood ratio": record, "the model's loss alone": record["loss_alone"]}
    rows = [
        [name, each["auc"], *each["auc_interval"], each["true_positives_at_1_percent"]]
        for name, each in attacks.items()
    ]
    columns = ["attack", "AUC", "95%: low", "95%: high", "true positives at 1% false"]
    note = "Chance is 0.5 and 0.01. The last column needs 100 held-out notes."
    title = f"{record['training_notes']:,} training notes against {record['heldout_notes']:,} held-out ones"
    remembers = any(each["auc_interval"][0] > 0.5 for each in attacks.values())
    record["finding"] = f"{_LEAK if remembers else _NO_SIGN} {_LIMIT}"
    return record, Section("", [Table(title, columns, rows, note), record["finding"], *record["caveats"]]).as_text()


def _overlap(settings: AuditSettings) -> tuple[dict[str, Any], str]:
    from clinmlm.studies.audit.overlap import MOSTLY, PARTLY, RUN_PIECES, audit_overlap

    record = audit_overlap(settings)
    rows = [
        ["documents looked for", f"{record['documents']:,} of {record['in_all_splits']:,} in all splits"],
        [f"in the training text, {MOSTLY:.0%} or more", record["mostly"]],
        [f"in part, from {PARTLY:.0%}", record["partly"]],
        [f"too short to tell, under {RUN_PIECES} pieces", record["too_short"]],
        *([f"  {name}", f"{share:.0%}"] for name, share in record.get("found", {}).items()),
    ]
    hint = ["--show_ids names them."] if record["mostly"] + record["partly"] and not settings.show_ids else []
    return record, "\n".join([aligned(rows), *hint])
