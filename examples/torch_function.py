"""A torch.autograd.Function in float32. The bug: a square weight's gradient is transposed."""

import torch

from twinprop import check_autodiff


class Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight, fixed):
        ctx.save_for_backward(x, weight)
        ctx.fixed = fixed
        return x @ weight.T

    @staticmethod
    def backward(ctx, upstream):
        x, weight = ctx.saved_tensors
        dweight = upstream.T @ x if ctx.fixed else x.T @ upstream  # the bug
        return upstream @ weight, dweight, None


torch.manual_seed(0)
x, weight = torch.randn(3, 4, requires_grad=True), torch.randn(4, 4, requires_grad=True)
print(check_autodiff(Linear, x, weight, False))
print("\nFixed:", check_autodiff(Linear, x, weight, True).verdict)
