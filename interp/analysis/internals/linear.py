"""Many linear probes, fitted at once."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from jaxtyping import Float, Int
from torch import Tensor

from interp.analysis.stats import Estimate, mean_of, mean_of_shares

# Whitening makes the fit quick. Directions with under this share of the mean variance stay small,
# so that a probe cannot read rounding noise.
_VARIANCE_FLOOR = 1e-4
_WEIGHT_PENALTY = 1e-4
_ITERATIONS = 50
_SITES_AT_ONCE = 8  # in double precision, which for a language model is most of the memory


@dataclass(frozen=True)
class Whitened:
    """Activations at several sites, in coordinates where each site's training rows have unit covariance."""

    train: Float[Tensor, "site dimension train"]
    test: Float[Tensor, "site dimension test"]
    basis: Float[Tensor, "site dimension dimension"]  # activation = mean + basis @ coordinates

    @classmethod
    def of(cls, activations: Float[Tensor, "site problem dimension"], train: int) -> "Whitened":
        """The first `train` problems are for fitting, the rest for scoring."""
        if len(activations) > _SITES_AT_ONCE:
            parts = [cls.of(some, train) for some in activations.split(_SITES_AT_ONCE)]
            return cls(*(torch.cat(tensors) for tensors in zip(*(vars(part).values() for part in parts), strict=True)))
        centred = (activations - activations[:, :train].mean(1, keepdim=True)).mT.double()
        covariance = centred[..., :train] @ centred[..., :train].mT / train
        floor = _VARIANCE_FLOOR * covariance.diagonal(dim1=1, dim2=2).mean(-1) + 1e-8
        basis = torch.linalg.cholesky(covariance + floor[:, None, None] * torch.eye(centred.shape[1]))
        coordinates = torch.linalg.solve_triangular(basis, centred, upper=False).float()
        return cls(coordinates[..., :train].contiguous(), coordinates[..., train:].contiguous(), basis.float())


@dataclass(frozen=True)
class Probes:
    weight: Float[Tensor, "site label dimension"]
    bias: Float[Tensor, "site label 1"]

    def predict(self, coordinates: Float[Tensor, "site dimension problem"]) -> Int[Tensor, "site problem"]:
        return torch.baddbmm(self.bias, self.weight, coordinates).argmax(1)


def fit(coordinates: Float[Tensor, "site dimension problem"], labels: Int[Tensor, "problem"]) -> Probes:
    """One probe for each site. Every class weighs the same in the loss, however rare it is."""
    counts = labels.bincount()
    importance = 1 / (counts[labels] * counts.count_nonzero())
    sites, dimensions, _ = coordinates.shape
    weight = torch.zeros(sites, len(counts), dimensions, requires_grad=True)
    bias = torch.zeros(sites, len(counts), 1, requires_grad=True)
    optimiser = torch.optim.LBFGS([weight, bias], max_iter=_ITERATIONS, history_size=8, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        errors = F.cross_entropy(torch.baddbmm(bias, weight, coordinates), labels.expand(sites, -1), reduction="none")
        total = (errors @ importance).sum() + _WEIGHT_PENALTY * weight.square().sum()
        total.backward()
        return total.detach()

    with torch.enable_grad():
        optimiser.step(loss)
    return Probes(weight.detach(), bias.detach())


def balanced_accuracy(predicted: Int[Tensor, "problem"], labels: Int[Tensor, "problem"]) -> Estimate:
    """The mean of each class's accuracy. With a single class there is none."""
    totals = labels.bincount().numpy()
    hits = labels.bincount((predicted == labels).double()).numpy()
    present = totals > 0
    return mean_of_shares(hits[present], totals[present]) if present.sum() > 1 else Estimate()


def regress(view: Whitened, amounts: Float[Tensor, "train"]) -> Float[Tensor, "site test"]:
    """Ridge regression at each site. In whitened coordinates, each weight is just a covariance."""
    weights = view.train @ (amounts - amounts.mean()) / len(amounts)
    return (weights[:, None] @ view.test)[:, 0] + amounts.mean()


def r_squared(predicted: Float[Tensor, "problem"], amounts: Float[Tensor, "problem"]) -> Estimate:
    """The share of the variance that is predicted: 1 is perfect, and always guessing the mean gives 0.

    It is one less a ratio of two means, so its interval comes from the delta method.
    """
    errors, deviations = (predicted - amounts).double().square(), (amounts - amounts.mean()).double().square()
    unexplained = float(errors.mean() / deviations.mean())
    half = mean_of((errors - unexplained * deviations) / deviations.mean()).high
    return Estimate(1 - unexplained, 1 - unexplained - half, min(1.0, 1 - unexplained + half))
