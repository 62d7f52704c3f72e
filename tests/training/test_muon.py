import pytest
import torch

from yolofw.training.muon import Muon, orthogonalise


@pytest.mark.parametrize("shape", [(2, 16, 72), (1, 64, 8), (1, 96, 160)])
def test_orthogonalising_keeps_the_directions_and_evens_their_sizes(shape):
    torch.manual_seed(0)
    matrices = torch.randn(shape) * torch.linspace(0.1, 3, shape[1])[:, None]
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    orthogonalise([matrices], [1.0])
    in_their_basis = left.mT @ matrices @ right.mT
    sizes = in_their_basis.diagonal(dim1=1, dim2=2)
    torch.testing.assert_close(in_their_basis, sizes.diag_embed(), atol=1e-3, rtol=0)
    assert sizes.min() > 0.6 and sizes.max() < 1.25


def test_steps_are_those_of_pytorchs_muon():
    torch.manual_seed(0)
    ours = torch.randn(16, 8, 3, 3).contiguous(memory_format=torch.channels_last).requires_grad_()
    theirs = ours.detach().flatten(1).clone().requires_grad_()
    start = theirs.detach().clone()
    muon = Muon([{"params": [ours], "lr": 0.02, "weight_decay": 0}], 0.9, torch.float32)
    muon.found_inf = torch.zeros(())
    # Theirs scales updates to a root mean square of 0.2 and computes in bfloat16; ours scales to 0.3.
    reference = torch.optim.Muon([theirs], 0.03, weight_decay=0, momentum=0.9, adjust_lr_fn="match_rms_adamw")
    for _ in range(3):
        ours.grad = torch.randn_like(ours)
        theirs.grad = ours.grad.flatten(1).clone()
        muon.step()
        reference.step()
    assert (ours.flatten(1) - theirs).norm() < 0.03 * (theirs - start).norm()


def test_weights_updated_together_move_as_each_would_alone():
    torch.manual_seed(0)
    shapes = [(16, 3, 3, 3), (128, 32, 1, 1), (64, 16, 3, 3), (128, 16, 3, 3), (96, 24, 1, 1), (80, 12, 3, 3)]
    together = [torch.randn(shape).contiguous(memory_format=torch.channels_last).requires_grad_() for shape in shapes]
    alone = [weight.detach().clone().requires_grad_() for weight in together]
    groups = [together, *([weight] for weight in alone)]
    muons = [Muon([{"params": group, "lr": 0.02, "weight_decay": 0.1}], 0.9, torch.float32) for group in groups]
    for _ in range(2):
        for scale, (first, second) in enumerate(zip(together, alone, strict=True)):
            first.grad = second.grad = torch.randn_like(first) * 10.0 ** (scale - 4)
        for muon in muons:
            muon.found_inf = torch.zeros(())
            muon.step()
    torch.testing.assert_close(together, alone)
