"""A dense layer and a GRU for whole sequences, equal to torch's but about twice as fast on one CPU core.

torch runs a GRU as dozens of small operators per frame, and its BLAS is slow on AMD processors; NumPy's is not.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from attennkf_ros.core.compiler.jit import Array, entry, kernel

_f = np.float32


def _rows(tensor: Tensor) -> Array:
    return tensor.detach().reshape(-1, tensor.shape[-1]).numpy()


class _Affine(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        context.arrays, context.shape = (_rows(x), _rows(weight)), x.shape
        out = torch.empty(*x.shape[:-1], len(weight))
        np.matmul(context.arrays[0], context.arrays[1].T, out=_rows(out))
        return out.add_(bias)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, Tensor]:
        (x, weight), rows = context.arrays, _rows(gradient)
        by_x = torch.from_numpy(rows @ weight).view(context.shape) if context.needs_input_grad[0] else None
        return by_x, torch.from_numpy(rows.T @ x), torch.from_numpy(np.ones(len(rows), _f) @ rows)


class Dense(nn.Linear):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x) if x.ndim == 2 else _Affine.apply(x, self.weight, self.bias)


@kernel
def _tanh(x: Any) -> Any:
    """A Pade form, good to 1e-4, which LLVM can vectorise."""
    x = min(max(x, _f(-4.97)), _f(4.97))
    s = x * x
    return (
        x
        * (_f(135135) + s * (_f(17325) + s * (_f(378) + s)))
        / (_f(135135) + s * (_f(62370) + s * (_f(3150) + s * _f(28))))
    )


@entry
def _step(gates: Array, from_state: Array, bias: Array, state: Array, out: Array, kept: Array) -> None:
    """`gates` holds the input's part, and is left holding the reset gate, the keep gate and the candidate."""
    size = state.shape[1]
    for row in range(len(state)):
        gate, part = gates[row], from_state[row]
        for k in range(2 * size):
            gate[k] = _f(0.5) + _f(0.5) * _tanh(_f(0.5) * (gate[k] + part[k] + bias[k]))
        keep, new, new_part, new_bias = gate[size:], gate[2 * size :], part[2 * size :], bias[2 * size :]
        for k in range(size):
            kept[row, k] = new_part[k] + new_bias[k]
        for k in range(size):
            new[k] = _tanh(new[k] + gate[k] * kept[row, k])
        for k in range(size):
            out[row, k] = new[k] + keep[k] * (state[row, k] - new[k])


@entry
def _step_back(gates: Array, kept: Array, state: Array, by_state: Array, by_part: Array) -> None:
    """Leaves the gradient by the input's part in `gates`, and the direct one by the last state in `by_state`."""
    size = state.shape[1]
    for row in range(len(state)):
        reset, keep, new = gates[row], gates[row, size:], gates[row, 2 * size :]
        by_reset, by_keep, by_new = by_part[row], by_part[row, size:], by_part[row, 2 * size :]
        for k in range(size):
            by_keep[k] = by_state[row, k] * (state[row, k] - new[k]) * keep[k] * (_f(1) - keep[k])
        for k in range(size):
            new[k] = by_state[row, k] * (_f(1) - keep[k]) * (_f(1) - new[k] * new[k])
        for k in range(size):
            by_state[row, k] *= keep[k]
        for k in range(size):
            by_new[k] = new[k] * reset[k]
        for k in range(size):
            by_reset[k] = by_new[k] * kept[row, k] * (_f(1) - reset[k])
        for k in range(2 * size):
            reset[k] = by_reset[k]


class _Recurrence(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, x: Tensor, state: Tensor, *parameters: Tensor) -> Tensor:
        w_x, w_state, b_x, b_state = (p.detach().numpy() for p in parameters)
        steps, size, inputs = len(x), state.shape[1], _rows(x)
        gates = (inputs @ w_x.T).reshape(steps, -1, 3 * size)
        gates += b_x
        states, kept = np.empty((steps + 1, *state.shape), _f), np.empty((steps, *state.shape), _f)
        states[0], transposed = _rows(state), w_state.T.copy()
        for t in range(steps):
            _step(gates[t], states[t] @ transposed, b_state, states[t], states[t + 1], kept[t])
        context.arrays, context.shape = (inputs, w_x, w_state, gates, states, kept), x.shape
        return torch.from_numpy(states[1:].reshape(*x.shape[:-1], size))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, w_x, w_state, gates, states, kept = context.arrays
        by_out, by_state, by_part = _rows(gradient).reshape(kept.shape), np.zeros_like(kept[0]), np.empty_like(gates)
        for t in reversed(range(len(gates))):
            by_state += by_out[t]
            _step_back(gates[t], kept[t], states[t], by_state, by_part[t])
            by_state += by_part[t] @ w_state
        by_input, by_part, before = (a.reshape(len(inputs), -1) for a in (gates, by_part, states[:-1]))
        ones = np.ones(len(inputs), _f)
        by_x = (by_input @ w_x).reshape(context.shape)
        results = by_x, by_state, by_input.T @ inputs, by_part.T @ before, ones @ by_input, ones @ by_part
        return tuple(map(torch.from_numpy, results))


def run_gru(gru: nn.GRU, x: Tensor, state: Tensor | None = None) -> Tensor:
    """Every state of a sequence shaped (time, ..., feature), or the next one for a frame shaped (row, feature)."""
    size = gru.hidden_size
    if x.ndim > 2 or state is None:
        state = torch.zeros(x[0, ..., 0].numel(), size) if state is None else state.reshape(-1, size)
        return _Recurrence.apply(x, state, *gru.parameters())
    # One frame. onnxruntime fuses a product with its activation, and a split would cost more than another product.
    (r_x, k_x, n_x), (r_h, k_h, n_h), (rb_x, kb_x, nb_x), (rb_h, kb_h, nb_h) = (p.split(size) for p in gru.parameters())
    both, linear = torch.cat([x, state], 1), nn.functional.linear
    reset = linear(both, torch.cat([r_x, r_h], 1), rb_x + rb_h).sigmoid()
    keep = linear(both, torch.cat([k_x, k_h], 1), kb_x + kb_h).sigmoid()
    new = torch.addmm(reset * linear(state, n_h, nb_h) + nb_x, x, n_x.T).tanh()
    return new + keep * (state - new)
