"""Fused AdamW and its schedule. The schedule is a function of the step, so it has no state to save."""

from typing import Any

import torch
from torch import nn

from clinmlm.pretraining.settings import PretrainSettings


class Optimizer:
    def __init__(self, model: nn.Module, settings: PretrainSettings, steps: int) -> None:
        self.settings, self.steps = settings, steps
        matrices = [parameter for parameter in model.parameters() if parameter.ndim > 1]
        vectors = [parameter for parameter in model.parameters() if parameter.ndim <= 1]
        # ZeRO waits for the GPU once for each group, so there are two only where their decay differs.
        groups = [matrices, vectors] if settings.weight_decay else [list(model.parameters())]
        self.adamw = torch.optim.AdamW(
            [{"params": group} for group in groups],
            betas=(settings.adam_beta1, settings.adam_beta2),
            eps=settings.adam_epsilon,
            fused=True,
        )
        self.skipped: torch.Tensor | int = 0

    def learning_rate(self, step: int) -> float:
        """For update number `step`, from 1: the values of Hugging Face's linear schedule."""
        done, warmup = step - 1, self.settings.warmup_steps
        share = done / warmup if done < warmup else (self.steps - done) / (self.steps - warmup)
        return self.settings.learning_rate * share

    def prepare(self, step: int) -> None:
        # The decay too, since loading a converted ZeRO-3 checkpoint gives every group the first one's.
        for group, decay in zip(self.adamw.param_groups, [self.settings.weight_decay, 0.0], strict=False):
            group.update(lr=self.learning_rate(step), weight_decay=decay)

    def separate_step_counts(self) -> None:
        """Loading a converted ZeRO-3 checkpoint leaves the groups sharing one counter, which then counts double."""
        for state in self.adamw.state.values():
            state["step"] = state["step"].clone()

    def guard(self, clip_norm: float) -> None:
        """Clips, and skips non-finite updates, inside the fused kernel. ZeRO does both itself, but not at stage 0."""

        def before_step(adamw: Any, *_: Any) -> None:
            gradients = [p.grad for group in adamw.param_groups for p in group["params"] if p.grad is not None]
            norm = nn.utils.get_total_norm(gradients)
            adamw.found_inf = (~norm.isfinite()).float()
            adamw.grad_scale = ((norm + 1e-6) / clip_norm).clamp(min=1) if clip_norm else None
            self.skipped = self.skipped + adamw.found_inf

        self.adamw.register_step_pre_hook(before_step)
