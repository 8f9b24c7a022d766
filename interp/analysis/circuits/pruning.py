"""Pruning a network to a small set of parts that keeps its answers.

Parts are ranked by attribution patching (Nanda, 2023), and then left out one by one as in ACDC (Conmy et al., 2023).
"""

from collections.abc import Callable, Sequence

import torch

from interp.analysis.circuits.parts import Gates, Part, Trial

# Of the sample's right answers, this share must stay right. Fresh problems score a little lower.
FAITHFUL = 0.995
# Gradients are taken with every part this far replaced, since a confident model's are zero where it stands.
_PARTLY = 0.15


def by_importance(trial: Trial) -> list[Part]:
    """The parts that can matter, weakest first, by how fast replacing each lowers the right digit's lead.

    One backward pass ranks them all. The ranking only sets the order in which they are really tried.
    """
    everything = trial.gates([])
    gates = Gates((_PARTLY * everything.links).requires_grad_(), (_PARTLY * everything.mlps).requires_grad_())
    slopes = Gates(torch.zeros_like(gates.links), torch.zeros_like(gates.mlps))
    with torch.enable_grad():
        for rows in trial.network.batches(len(trial.problems)):
            edits, right = trial.edits(gates, rows), trial.right[rows, :, None]
            logits = trial.network.run(trial.encoded[rows], edits=edits, at=trial.queries, gradients=True).logits
            lead = logits.gather(-1, right).sum() - logits.scatter(-1, right, -torch.inf).amax(-1).sum()
            of_links, of_mlps = torch.autograd.grad(lead, [gates.links, gates.mlps], materialize_grads=True)
            slopes = Gates(slopes.links + of_links, slopes.mlps + of_mlps)
    return sorted(filter(trial.can_matter, trial.parts), key=lambda part: abs(slopes.of(part).item()))


def prune(
    trial: Trial,
    candidates: Sequence[Part],
    fixed: Sequence[Part] = (),
    tried: Callable[[int], None] = lambda done: None,
) -> list[Part]:
    """Go through the candidates once, and leave out whatever can be. `fixed` parts stay throughout.

    They are tried several at a time while that works, so thousands of idle parts take a few passes.
    """
    kept: list[Part] = []
    done, step = 0, max(1, len(candidates) // 4)
    while done < len(candidates):
        if trial.faithfulness([*fixed, *kept, *candidates[done + step :]]) >= FAITHFUL:
            done, step = done + step, step + (step + 1) // 2
        elif step > 1:
            step = max(1, min(step, len(candidates) - done) // 3)
        else:
            kept.append(candidates[done])
            done += 1
        tried(min(done, len(candidates)))
    return kept


def is_redundant(trial: Trial, part: Part) -> bool:
    """Whether the whole network can do without it, though the circuit cannot."""
    return trial.faithfulness([other for other in trial.parts if other != part]) >= FAITHFUL


def backup_of(trial: Trial, part: Part, kept: Sequence[Part], ranked: Sequence[Part]) -> list[Part]:
    """Parts outside the circuit that can stand in for a redundant one."""
    inside = set(kept)
    return prune(trial, [other for other in ranked if other not in inside], list(inside - {part}))
