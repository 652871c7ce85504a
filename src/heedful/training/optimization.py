"""One training step: the sharded loss, the update, and the average of recent weights."""

from collections.abc import Callable

from torch import Tensor, nn

from heedful.training.distributed import DeviceContext
from heedful.training.module import Loss, Trainable, TrainingStep
from heedful.training.optimizer import Optimizer
from heedful.training.weights import clone_state_dict

AVERAGING_INTERVAL = 4  # steps


class _LossModule(nn.Module):
    """DistributedDataParallel requires the loss to come from a module's `forward`."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, compute_loss: Callable[[], Loss]) -> Loss:
        return compute_loss()


class WeightUpdater:
    def __init__(self, module: Trainable, device_context: DeviceContext, seed: int) -> None:
        self.device_context, self.seed = device_context, seed
        self.network = module.artifacts.network.to(device_context.device)
        self.peak_learning_rate = module.optimizer_config.learning_rate
        self.optimizer = Optimizer(self.network, module.optimizer_config, device_context.use_bf16)
        self.averaged_weights: dict[str, Tensor] = clone_state_dict(self.network)
        self.loss_module: nn.Module = _LossModule(self.network)
        if device_context.world_size > 1:
            self.loss_module = nn.parallel.DistributedDataParallel(
                self.loss_module, find_unused_parameters=True
            )

    def run_step(self, step: TrainingStep, step_index: int, lr_factor: float) -> float | None:
        """Update the weights. Return the reported loss, or None if a gradient was not finite."""
        context = self.device_context
        # Each step has its own seed, so a checkpoint needs no generator state.
        context.seed_generators(hash((self.seed, step_index, context.rank)) & 0xFFFFFFFF)
        # A process with an empty shard must still join the all-reduce, with a weight of zero.
        is_idle = context.rank >= step.row_count
        rows = slice(0, 1) if is_idle else slice(context.rank, None, context.world_size)
        with context.autocast():
            total, reported = self.loss_module(lambda: step.compute_loss(rows, context.device))
        loss_weight = 0 if is_idle else context.world_size
        (total * (loss_weight / step.item_count)).backward()
        if not self.optimizer.step(self.peak_learning_rate * lr_factor):
            return None
        return loss_weight * (total if reported is None else reported).detach().item()

    def update_average(self, step_count: int) -> None:
        """Update the exponential average, whose window is a tenth of the steps, up to 1,000."""
        if step_count % AVERAGING_INTERVAL == 0:
            weight = AVERAGING_INTERVAL / (AVERAGING_INTERVAL + min(step_count / 10, 1000))
            for name, parameter in self.optimizer.parameters.items():
                self.averaged_weights[name].lerp_(parameter.detach(), weight)
