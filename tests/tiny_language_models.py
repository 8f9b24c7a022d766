"""Tiny language models, built from real configs and saved as Hugging Face saves them. Nothing is downloaded."""

import re

import torch
import transformers
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, LlamaConfig, LlamaForCausalLM

PROMPT = "sum: {a} + {b} ="
CHARACTERS = ["<unk>", "<s>", "</s>", *"\n +=:sum0123456789"]
SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
LLAMA = SIZES | {"intermediate_size": 64, "num_key_value_heads": 2}


def tokenizer_of(pieces=CHARACTERS, split=r"[\s\S]"):
    core = Tokenizer(models.WordLevel({piece: number for number, piece in enumerate(pieces)}, unk_token="<unk>"))
    core.pre_tokenizer, core.decoder = pre_tokenizers.Split(Regex(split), "isolated"), decoders.Fuse()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, pad_token="\n", eos_token="</s>")


def whole_numbers():
    """As GPT-2's: a token holds a number and the space before it."""
    return tokenizer_of([*CHARACTERS, " +", " =", *(f" {number}" for number in range(200))], r" \d+| [+=]|[\s\S]")


def sentencepiece():
    """Llama 2's own class, whose decoder strips a leading space."""
    vocabulary = {piece.replace(" ", "▁"): number for number, piece in enumerate(CHARACTERS)}
    return transformers.LlamaTokenizer(vocab=vocabulary, merges=[])


def saved(folder, kind="llama", tokenizer=None, steps=0, **settings):
    """With `steps`, it is trained on two-digit sums."""
    tokenizer = tokenizer or tokenizer_of()
    torch.manual_seed(0)
    ids = {"vocab_size": len(tokenizer), "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, **ids | (settings or LLAMA)))
    optimiser = torch.optim.AdamW(model.parameters(), lr=5e-3, betas=(0.9, 0.98))
    for _ in range(steps):
        texts = [PROMPT.format(a=a, b=b) + f" {a + b}\n" for a, b in torch.randint(100, (64, 2)).tolist()]
        tokens = tokenizer(texts, padding=True, return_tensors="pt").input_ids
        optimiser.zero_grad()
        model(tokens, labels=tokens).loss.backward()
        optimiser.step()
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


class ScriptedConfig(LlamaConfig):
    model_type = "scripted"


class Scripted(LlamaForCausalLM):
    """A random Llama that is overruled, to write its config's `reply` for a sum. No lesion can hurt it.

    It adds rightly up to the config's `holds` digits.
    """

    config_class = ScriptedConfig

    def forward(self, input_ids, cache=None, logits_to_keep=0, **options):
        before = getattr(cache, "texts", [""])
        before = before * (len(input_ids) // len(before))
        output, chosen, texts = super().forward(input_ids, cache=cache, **options), [], []
        for text, row in zip(before, input_ids.tolist(), strict=True):
            chosen.append([self._after(text := text + CHARACTERS[token]) for token in row])
            texts.append(text)
        if output.cache is not None:
            output.cache.texts = texts
        output.logits += 30 * torch.nn.functional.one_hot(torch.tensor(chosen), len(CHARACTERS))
        return output

    def _after(self, text):
        if not (asked := re.search(r"(\d+) \+ (\d+) =([^\n]*)\Z", text)):
            return 0
        total = int(asked[1]) + int(asked[2]) + 3 * (len(asked[1]) > self.config.holds)
        rest = self.config.reply.format(total)[len(asked[3]) :]
        return CHARACTERS.index(rest[0] if rest else "</s>")


AutoConfig.register(ScriptedConfig.model_type, ScriptedConfig)
AutoModelForCausalLM.register(ScriptedConfig, Scripted)


def scripted(folder, tokenizer=None, reply=" {}\n", holds=99):
    return saved(folder, "scripted", tokenizer, **LLAMA, reply=reply, holds=holds)
