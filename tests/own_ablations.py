"""Ablations in code, as a student would write them."""

import torch
from transformer_lens.components import Attention

import interp


class UnmaskedAttention(Attention):
    def apply_causal_mask(self, scores, *_, **__):
        return scores


def without_the_mask(model):
    """As in the textbook's chapter: another attention module is swapped in, and the config still says causal."""
    for block in model.blocks:
        unmasked = UnmaskedAttention(model.cfg)
        unmasked.load_state_dict(block.attn.state_dict())
        block.attn = unmasked


class BareBlock(torch.nn.Module):
    def __init__(self, block):
        super().__init__()
        self.ln1, self.attn, self.ln2, self.mlp = block.ln1, block.attn, block.ln2, block.mlp

    def forward(self, stream, **_):
        normal = self.ln1(stream)
        return self.mlp(self.ln2(self.attn(normal, normal, normal)))


def without_residuals(model):
    for layer, block in enumerate(model.blocks):
        model.blocks[layer] = BareBlock(block)


def with_a_noisy_adapter(model):
    """It has parameters of its own, which start at random, and it is random in training."""
    width = model.cfg.d_model
    model.adapter = torch.nn.Sequential(torch.nn.Dropout(0.3), torch.nn.Linear(width, width))
    model.blocks[0].hook_resid_post.add_hook(lambda stream, hook: stream + model.adapter(stream))


def silence_the_first_mlp(model):
    model.blocks[0].hook_mlp_out.add_hook(lambda output, hook: 0 * output)


NO_MASK = interp.Ablation("own-no-mask", "the causal mask", edit=without_the_mask)
NO_RESIDUAL = interp.Ablation("no-residual", "residual connections", edit=without_residuals)
ADAPTER = interp.Ablation("adapter", "a clean stream", edit=with_a_noisy_adapter)
