"""The optimisation loop that every stage uses, with progress and checkpoints."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from threadpoolctl import threadpool_limits
from torch import Tensor, nn
from tqdm import tqdm

from attennkf_ros.system.files import replacing

SAVE_EVERY = 250
WEIGHT_DECAY = 0.05


@dataclass(frozen=True)
class Checkpoint:
    """Where a stage keeps its progress; nowhere if the path is None."""

    path: Path | None = None
    name: str = ""

    def named(self, name: str) -> "Checkpoint":
        return Checkpoint(self.path and self.path / name, f"{self.name} {name}".strip())


class Muon(torch.optim.Optimizer):
    """Momentum with each matrix's update made orthogonal. torch's own works in bfloat16, which is slow on a CPU."""

    def __init__(self, matrices: list[nn.Parameter]) -> None:
        super().__init__(matrices, {"lr": 0.0})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        rate = self.param_groups[0]["lr"]
        for matrix in self.param_groups[0]["params"]:
            if matrix.grad is None:
                continue
            momentum = self.state[matrix].setdefault("momentum", torch.zeros_like(matrix)).lerp_(matrix.grad, 0.05)
            update = matrix.grad.lerp(momentum, 0.95)
            wide = update.T if len(update) > update.shape[1] else update
            x = wide / (wide.norm() + 1e-12)
            for _ in range(5):  # Newton-Schulz
                gram = x @ x.T
                x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x
            wide.copy_(x)
            matrix.mul_(1 - rate * WEIGHT_DECAY).sub_(update, alpha=0.2 * rate * max(matrix.shape) ** 0.5)


def optimise(module: nn.Module, loss: Callable[[], Tensor], steps: int, checkpoint: Checkpoint, rate: float) -> None:
    """Train the module's unfrozen parameters, resuming from the checkpoint if there is one."""
    # The matrices are too small for threads to pay, and NumPy's spin: two jobs at once ran 15 times slower.
    torch.set_num_threads(1)
    threadpool_limits(1)
    torch.set_flush_denormal(True)  # attention's tiny weights would take the processor's slow path
    parameters = [p for p in module.parameters() if p.requires_grad]
    # Muon reaches a given loss in far fewer steps than Adam, which matters on two cores.
    matrices = [p for p in parameters if p.ndim == 2 and min(p.shape) >= 16]
    others = [p for p in parameters if not any(p is matrix for matrix in matrices)]
    optimisers = [Muon(matrices), torch.optim.Adam(others)]
    start, file = 0, checkpoint.path and checkpoint.path / f"{steps}.pt"
    if file and file.exists():
        saved = torch.load(file, weights_only=True)
        start = saved["step"]
        for part, state in zip([module, *optimisers], saved["states"], strict=True):
            part.load_state_dict(state)  # type: ignore[attr-defined]
    mean_loss = 0.0
    progress = tqdm(range(start, steps), checkpoint.name, initial=start, total=steps, mininterval=5)
    for step in progress:
        module.zero_grad()
        value = loss()
        value.backward()
        nn.utils.clip_grad_norm_(parameters, 1.0)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = rate * min((step + 1) / 30, 1.0, 1.5 * (steps - step) / steps)
            optimiser.step()
        mean_loss += (value.item() - mean_loss) / min(step - start + 1, 100)
        progress.set_postfix(loss=f"{mean_loss:.4f}", refresh=False)
        if file and ((step + 1) % SAVE_EVERY == 0 or step + 1 == steps):
            with replacing(file) as partial:
                states = [module.state_dict(), *(optimiser.state_dict() for optimiser in optimisers)]
                torch.save({"step": step + 1, "states": states}, partial)
    torch.set_flush_denormal(False)
