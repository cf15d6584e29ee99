"""The LightningModule: sample, render, sum the terms, and log."""

from collections.abc import Hashable
from typing import Any

import lightning.pytorch as pl
import torch
from jaxtyping import Float
from torch import Tensor, nn

from recon import kernels
from recon.config import Config
from recon.data.bounds import Bounds
from recon.data.pixels import Batch, Pixels
from recon.errors import ReconError
from recon.kernels.graph import GraphedStep
from recon.losses import Step, Term
from recon.models.clock import Clock
from recon.models.components.poses import following, held
from recon.models.renderer import Renderer, Rendering


class System(pl.LightningModule):
    failed_at: Tensor

    def __init__(self, config: Config, bounds: Bounds, pixels: Pixels, device: torch.device) -> None:
        super().__init__()
        self.automatic_optimization = False
        self.config, self.pixels = config, pixels
        self.clock = Clock(config.general.seed, config.trainer.max_steps, device)
        self.field = self._seeded("field", config.field.build, bounds)
        self.field.unsigned = config.general.unsigned
        self.field.backend = kernels.backend(config.general.backend, device)
        self.sampler = config.sampler.build(bounds)
        self.renderer = Renderer(bounds, **config.renderer)
        # Lists, because a ModuleDict refuses names such as "keys" or "train".
        self.names = list(config.active_losses)
        self.terms: list[Term] = [self._seeded(name, part.build) for name, part in config.active_losses.items()]
        self.losses = nn.ModuleList(self.terms)
        self.shared = {
            name: self._seeded(name, part.build, bounds, pixels) for name, part in config.active_components.items()
        }
        self.components = nn.ModuleList(self.shared.values())
        # The step at which each term first went non-finite. It stays on the device, to be read now and then.
        self.register_buffer("failed_at", torch.full((len(self.names),), torch.inf), persistent=False)
        self.latest_loss: float | None = None
        self.to(device)

    def _seeded(self, name: str, build: Any, *supplied: Any) -> Any:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(self.clock.seed_for(name))
            return build(*supplied)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        grid, network = self.field.trainable()
        network += [each for part in (self.renderer, self.losses, self.components) for each in part.parameters()]
        on_gpu = self.device.type == "cuda"
        groups = [{"params": grid}, {"params": network}]
        replayed = on_gpu and self.config.trainer.cuda_graph and self.field.backend.capturable
        self.adam = torch.optim.Adam(groups, betas=(0.9, 0.99), eps=1e-15, fused=True, capturable=replayed)
        self.graph = GraphedStep(self.optimise) if replayed else None
        return self.adam

    def on_train_start(self) -> None:
        # A checkpoint brings its own device's setting.
        for group in self.adam.param_groups:
            group["capturable"] = self.graph is not None

    def observe(self, batch: Batch) -> Step:
        return Step(batch, self.render(batch), self.field, self.shared, self.clock, self.pixels, self.render, {})

    def render(self, batch: Batch) -> Rendering:
        if not batch.origins.requires_grad:
            return self.renderer(self.field, self.sampler, batch, self.clock)
        return following(self.renderer(self.field, self.sampler, held(batch), self.clock), batch)

    def optimise(self) -> Float[Tensor, "2 terms"]:
        """One whole step, fit for a CUDA graph. Returns each term's raw and weighted value."""
        clock, settings, parts = self.clock, self.config.optimizer, self.config.active_losses
        if poses := self.shared.get("poses"):
            self.pixels.move(poses.motions())
        batch = self.pixels.draw(clock.uniform("rays", self.config.rays.count), self.config.rays.patches)
        with self.field.held():
            step = self.observe(batch)
            raw = torch.stack([term(step) for term in self.terms])
        weighted = raw * torch.stack(
            [clock.scheduled(f"losses.{name}", parts[name].weighting.at) for name in self.names]
        )
        weighted.sum().backward()
        share = clock.scheduled("rate", settings.share)
        for group, rate in zip(self.adam.param_groups, (settings.grid_rate, settings.network_rate), strict=True):
            group["lr"] = rate * share
        self.adam.step()
        if poses:
            poses.relax(settings.network_rate * share)
        self.adam.zero_grad(set_to_none=False)
        now = clock.scheduled("step", lambda _: clock.step)
        self.failed_at.copy_(torch.where(weighted.isfinite(), self.failed_at, torch.minimum(self.failed_at, now)))
        return torch.stack([raw, weighted]).detach()

    def prepare_step(self, step: int) -> Hashable:
        """All that a step needs done outside the graph. The result changes when the graph must."""
        self.clock.advance(step)
        stage = self.field.advance(self.clock.progress)
        self.refresh()
        return stage

    def refresh(self) -> None:
        for part in (self.sampler, *self.shared.values()):
            part.refresh(self.field, self.clock)

    def settle(self) -> None:
        """Ready to render after training: schedules at their ends, and caches fresh."""
        self.clock.advance(self.clock.steps)
        self.refresh()

    def training_step(self, *_: Any) -> None:
        stage = self.prepare_step(self.global_step)
        values = self.graph(stage) if self.graph else self.optimise()
        # A replay bypasses Lightning's optimiser wrapper, which would count the step.
        self.trainer.fit_loop.epoch_loop.manual_optimization.optim_step_progress.increment_completed()
        if self.global_step % self.config.trainer.log_every == 0 or self.global_step == self.clock.steps:
            self.check_losses()
            raw, weighted = values.tolist()
            metrics = {"loss": sum(weighted)}
            for i, name in enumerate(self.names):
                metrics |= {f"{name}/raw": raw[i], f"{name}/weighted": weighted[i]}
            self.latest_loss = metrics["loss"]
            for logger in self.loggers:
                logger.log_metrics(metrics, self.global_step)

    def check_losses(self) -> None:
        steps = self.failed_at.tolist()
        if (first := min(steps)) < torch.inf:
            names = ", ".join(f"'{name}'" for name, step in zip(self.names, steps, strict=True) if step == first)
            raise ReconError(
                f"loss term {names} became non-finite at step {first + 1:.0f}, so training stopped. Any last.ckpt is "
                "from before that. Check the term's input, or lower its weight or the rates under optimizer"
            )
