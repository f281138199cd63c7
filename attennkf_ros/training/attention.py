"""Attention over a sliding window of frames, by two queries: one for the present, and one for the past."""

import torch
from torch import Tensor, nn

TOKENS = 5  # in each frame: the four feet, and the filter itself
BLOCK = 16  # queries that share one set of keys in training
LAG_FRAMES = 10.0  # over which a token's weight falls by e, as the IMU's error grows. 8 to 16 score alike.


def lag_logits(queries: int, history: int, hindsight: int) -> Tensor:
    """For each pair of queries in a block, and each token that any of them reaches. None is in the future."""
    lag = torch.arange(queries)[:, None, None] + history - 1 - torch.arange(history - 1 + queries)
    logits = -(lag - torch.tensor([[0], [hindsight]])).abs() / LAG_FRAMES
    return logits.masked_fill((lag < 0) | (lag >= history), -1e4).repeat_interleave(TOKENS, -1).flatten(0, 1)


def attend(queries: Tensor, tokens: Tensor, batch: int, history: int, hindsight: int) -> tuple[Tensor, Tensor]:
    """Each query's weighted mean of the tokens, which are both the keys and the values; and the weights.

    Rows run by time, then by sequence, then by query or token. `tokens` begin `history - 1` frames earlier.
    The weights are given only for a single frame.
    """
    steps, size = int(queries.shape[0]) // (2 * batch), int(queries.shape[1])
    if steps == batch == 1:
        weights = torch.addmm(lag_logits(1, history, hindsight), queries, tokens.T).softmax(-1)
        return weights @ tokens, weights
    block = BLOCK if steps % BLOCK == 0 else steps
    windows = tokens.view(-1, batch, TOKENS, size).unfold(0, history - 1 + block, block)
    windows = windows.permute(0, 1, 4, 2, 3).flatten(2, 3)
    queries = queries.view(-1, block, batch, 2, size).transpose(1, 2).flatten(2, 3)
    lags = lag_logits(block, history, hindsight)
    means = nn.functional.scaled_dot_product_attention(queries, windows, windows, lags, scale=1.0)
    return means.unflatten(2, (block, 2)).transpose(1, 2).reshape(-1, size), torch.empty(0)
