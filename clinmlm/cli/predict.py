from clinmlm.core.processes import unwinding_on_sigterm
from clinmlm.core.settings.flags import parse_known_settings, parse_settings
from clinmlm.prediction import PredictSettings, predict


def run(argv: list[str]) -> None:
    settings, beam_options = parse_known_settings(PredictSettings, argv, "predict")
    with unwinding_on_sigterm():  # which stops the runner's job, and removes any rows that wait to be joined
        if settings.dry_run:
            from clinmlm.prediction.job.estimating import describe

            print(describe(predict(settings, beam_options)))
        elif settings.output:
            counts = predict(settings, beam_options)
            parent = "".join(settings.output.rstrip("/").rpartition("/")[:2])
            for name, rows in counts["rows"].items():
                print(f"{parent}{name}: {rows:,} rows, from {counts['notes']:,} notes")
            if settings.is_folder:
                words = "{new:,} new, {changed:,} changed, {unchanged:,} unchanged, {left:,} left the input"
                print(f"{words}, {{opted_out:,}} opted out".format_map(counts["update"]))
        else:
            from clinmlm.prediction.outputs.lines import print_lines

            if beam_options:
                parse_settings(PredictSettings, argv, "predict")  # refuses them, since only a table has a job
            print_lines(settings)
