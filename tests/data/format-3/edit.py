"""The stored samples hold a hash of this function, so it must never be changed."""


def halve_the_embedding(model):
    model.hook_embed.add_hook(lambda embedding, hook: embedding / 2)
