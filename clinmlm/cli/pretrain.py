from clinmlm.core.settings import parse_settings
from clinmlm.pretraining.cluster.stopping import StopRequest
from clinmlm.pretraining.settings import RECIPES, PretrainSettings


def run(argv: list[str]) -> None:
    settings = parse_settings(PretrainSettings, argv, "pretrain", RECIPES)
    stop = StopRequest()
    stop.listen()  # before the slow imports, in which the launcher may die

    from clinmlm.pretraining.cluster.group import explain_failures, join_cluster, leave_cluster

    with explain_failures(settings.timeout_seconds):
        cluster = join_cluster(settings.timeout_seconds)
        from clinmlm.pretraining.command import pretrain  # after join_cluster, which imports DeepSpeed quietly

        message, status = pretrain(settings, cluster, stop)
        if cluster.is_main:
            print(message, flush=True)
        leave_cluster(cluster)
    if status:
        raise SystemExit(status)
