"""Real byte-pair tokenizers, trained on the spot so that nothing is downloaded."""

from functools import cache

from tokenizers import Regex, Tokenizer, models, pre_tokenizers, trainers

from skillrc.envs.alfworld.environment import Alfworld
from skillrc.skills.read import read_skill

SKILL = read_skill(Alfworld(download_url="").default_skill("insights")).items
# Like those of OpenAI and Qwen, it joins a full stop to the line breaks after it.
_JOINING = r" ?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+\n*|\s*\n+|\s+"


@cache
def trained(style, size=600):
    tokenizer = Tokenizer(models.BPE())
    as_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=style == "gpt2")
    pieces = pre_tokenizers.Split(Regex(_JOINING), "isolated")
    tokenizer.pre_tokenizer = (
        as_bytes if style == "gpt2" else pre_tokenizers.Sequence([pieces, as_bytes])
    )
    trainer = trainers.BpeTrainer(
        vocab_size=size, initial_alphabet=pre_tokenizers.ByteLevel.alphabet(), show_progress=False
    )
    tokenizer.train_from_iterator(["\n\n".join(SKILL), " x y z q j k v w" * 20], trainer)
    return tokenizer


@cache
def counter(style):
    return lambda text: len(trained(style).encode(text))
