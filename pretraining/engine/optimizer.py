"""The optimizer's groups of weights, and the rate and decay of each."""

from typing import Any

import torch
from torch import nn

from clinmlm.pretraining.config.file import DeepSpeedFile
from clinmlm.pretraining.config.optimizing import Rates
from clinmlm.pretraining.engine.schedule import Schedule
from clinmlm.pretraining.settings import PretrainSettings


class Optimizer:
    """`adam` is None where DeepSpeed is to build another optimizer from `groups`."""

    def __init__(
        self,
        model: nn.Module,
        words: nn.Parameter,
        settings: PretrainSettings,
        schedule: Schedule,
        config: DeepSpeedFile,
    ) -> None:
        """`words` are the model's word embeddings."""
        self.settings, self.schedule, self.config = settings, schedule, config
        self._rates = config.scheduler and Rates(config.scheduler, settings, schedule.steps)
        # ZeRO waits for the GPU once for each group, so weights share one unless their rate or decay differs.
        groups: dict[tuple[float, float], list[nn.Parameter]] = {}
        for parameter in (each for each in model.parameters() if each.requires_grad):
            factor = settings.embedding_rate_factor if parameter is words else 1.0
            decay = settings.weight_decay if parameter.ndim > 1 or settings.decay_biases else 0.0
            groups.setdefault((factor, decay), []).append(parameter)
        self.rate = settings.learning_rate or 1.0  # of the last update
        self.groups: list[dict[str, Any]] = [
            {"params": groups[factor, decay], "lr": factor * self.rate, "weight_decay": decay}
            for factor, decay in sorted(groups, reverse=True)  # a checkpoint holds the groups in this order
        ]
        kind = torch.optim.AdamW if config.optimizer.is_decoupled else torch.optim.Adam
        betas, epsilon = (settings.adam_beta1, settings.adam_beta2), settings.adam_epsilon
        self.adam = kind(self.groups, betas=betas, eps=epsilon, fused=True) if config.optimizer.is_adam else None
        self.skipped: torch.Tensor | int = 0
        self.norm: torch.Tensor | None = None  # of the last gradient that `_guard` saw

    def attach(self, engine: Any) -> None:
        self._engine = engine
        self._factors_and_decays = [
            (group["lr"] / self.rate, group["weight_decay"]) for group in engine.optimizer.param_groups
        ]
        if self.config.is_unwrapped:
            engine.optimizer.register_step_pre_hook(self._guard)
        elif self.config.stage == 0:  # state that was made for the weights, and not their fp32 copies, cannot be saved
            for weight in engine.module.parameters():
                engine.basic_optimizer.state.pop(weight, None)

    def prepare(self, step: int) -> None:
        if self._rates:  # DeepSpeed holds its scheduler back at an update that it skips
            now = self._rates.after(step - 1 - (0 if self.config.is_unwrapped else self._engine.skipped_steps))
        else:
            now = {"lr": (self.settings.learning_rate or 0) * self.schedule.share(step)}
        self.rate = now["lr"]
        # The decay too, since loading a converted ZeRO-3 checkpoint gives every group the first one's.
        for group, (factor, decay) in zip(self._engine.optimizer.param_groups, self._factors_and_decays, strict=True):
            group.update(now, lr=factor * self.rate, weight_decay=decay)

    def separate_step_counts(self) -> None:
        """Loading a converted ZeRO-3 checkpoint leaves the groups sharing one counter, which then counts double."""
        for state in self.adam.state.values() if self.adam else ():
            state["step"] = state["step"].clone()

    def _guard(self, optimizer: Any, *_: Any) -> None:
        """Clips, and skips a non-finite update. Adam does both inside its fused kernel, so the host need not wait."""
        weights = [weight for group in optimizer.param_groups for weight in group["params"] if weight.grad is not None]
        self.norm = norm = nn.utils.get_total_norm([weight.grad for weight in weights])
        is_bad, clip_norm = (~norm.isfinite()).float(), self.config.clip_norm
        self.skipped = self.skipped + is_bad
        if self.adam:
            optimizer.found_inf = is_bad
            optimizer.grad_scale = ((norm + 1e-6) / clip_norm).clamp(min=1) if clip_norm else None
        elif is_bad:
            optimizer.zero_grad()
        elif clip_norm:
            nn.utils.clip_grads_with_norm_(weights, clip_norm, norm)
