import torch

from recon.kernels.levels import Levels

# Dense levels, then hashed ones.
LEVELS = Levels(5, 4, 1.9, 9)


def parameters(seed, count=70, levels=LEVELS, width=16, dtype=torch.float32):
    """Points, table, hidden layer and output layer."""
    random = torch.Generator().manual_seed(seed)
    shapes = (levels.offsets[-1], 2), (width, 4 + 2 * levels.count), (width,)
    points = torch.rand(count, 3, generator=random, dtype=dtype) * 2 - 1
    return points, *((torch.randn(shape, generator=random, dtype=dtype) * 0.2).requires_grad_() for shape in shapes)


def with_gradients(outputs, inputs):
    """The outputs, then the gradients of a fixed random mix of them."""
    random = torch.Generator().manual_seed(0)
    total = sum((each * torch.randn(each.shape, generator=random).to(each)).sum() for each in outputs)
    return [each.detach().cpu() for each in (*outputs, *torch.autograd.grad(total, inputs))]


def assert_agree(ours, theirs):
    for one, other in zip(ours, theirs, strict=True):
        torch.testing.assert_close(one, other, rtol=0, atol=2e-4 * other.abs().max().item())
