"""A Hugging Face causal language model with a prompt, as an adder.

`loading` fetches it, `prompts` turns a sum into tokens, and `writer` reads its answers from the text that it writes.
`layouts` finds which token holds each digit, so that `network` can open it.
"""
