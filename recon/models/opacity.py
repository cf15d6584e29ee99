"""NeuS's rule from signed distance to rendering weight."""

import nerfacc
import torch
from jaxtyping import Float
from torch import Tensor


def interval_weights(distance: Float[Tensor, "rays samples"], blur: Tensor) -> Float[Tensor, "rays samples-1"]:
    """Weights of the intervals between samples, with alpha = max(1 - sigmoid(next / blur) / sigmoid(this / blur), 0).

    nerfacc gets that as an optical depth: its alpha form takes a cumulative product, whose backward pass reads back
    from the device and so cannot be part of a CUDA graph.
    """
    log_outside = torch.nn.functional.logsigmoid(distance / blur)
    optical_depth = (log_outside[:, :-1] - log_outside[:, 1:]).relu()
    return nerfacc.render_weight_from_density(blur.new_zeros(()), blur.new_ones(()), optical_depth)[0]
