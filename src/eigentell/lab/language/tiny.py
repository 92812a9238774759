"""The default base: a two-layer Llama that is trained once on a task, and kept in the user's cache."""

import itertools
import os
import re
import string
from pathlib import Path
from random import Random
from typing import Any

import torch

from eigentell.core.errors import InputError, import_extra
from eigentell.io.models.hub import quiet_transformers
from eigentell.io.models.language_model import LanguageModel
from eigentell.io.outputs import staged
from eigentell.lab.language.fitting import fit
from eigentell.lab.language.mixing import Mixer
from eigentell.lab.language.recipe import Mixture

DESIGN = {"hidden_size": 64, "intermediate_size": 192, "num_hidden_layers": 2, "num_attention_heads": 4}
EDITION = 1  # of this design and its training, so that a changed one does not reuse an old cache
STEPS_A_DIGIT, BATCH = 400, 192
MOST_DIGITS = 6


def tiny_base(mixture: Mixture, device: torch.device) -> Path:
    """The folder of a model that knows the mixture's task, at its numbers of digits."""
    if mixture.most_digits > MOST_DIGITS:
        raise InputError(f"The tiny model learns at most {MOST_DIGITS} digits. Name a larger one with --base.")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = cache / "eigentell" / f"tiny{EDITION}-{mixture.task}-{mixture.fewest_digits}-{mixture.most_digits}"
    if not folder.exists():
        model = _train(
            Mixture(
                task=mixture.task, attack="random", fewest_digits=mixture.fewest_digits, most_digits=mixture.most_digits
            ),
            device,
        )
        with staged(folder) as temporary:
            model.network.save_pretrained(temporary)
            model.tokenizer.save_pretrained(temporary)
    return folder


def _train(mixture: Mixture, device: torch.device) -> LanguageModel:
    transformers, mixer, rng = quiet_transformers(), Mixer(mixture), Random(0)
    tokenizer = _tokenizer(mixer.task.templates)
    config = transformers.LlamaConfig(
        **DESIGN,
        vocab_size=len(tokenizer),
        max_position_embeddings=128,
        bos_token_id=None,
        eos_token_id=0,
        initializer_range=0.05,
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        network = transformers.LlamaForCausalLM(config).to(device)
    matrices = [weight for weight in network.model.layers.parameters() if weight.ndim == 2]
    others = [weight for weight in network.parameters() if all(weight is not matrix for matrix in matrices)]
    # Muon finds the carry in a fraction of the steps that Adam takes.
    optimizers = [torch.optim.Muon(matrices, 0.02, weight_decay=0.02), torch.optim.AdamW(others, 0.005, weight_decay=0)]
    model = LanguageModel(network, tokenizer, "tiny")
    fit(
        model, (mixer.clean(BATCH, rng) for _ in itertools.count()), optimizers, STEPS_A_DIGIT * mixture.most_digits, 32
    )
    return model


def _tokenizer(templates: Any) -> Any:
    """A token for each character, and for each stretch of a template between its operands."""
    tokenizers = import_extra("tokenizers", "language")
    phrases = sorted(
        {piece for template in templates for piece in re.split(r"\{\w\}", template) if len(piece) > 1},
        key=lambda piece: (-len(piece), piece),
    )
    vocabulary = ["<end>", "<unknown>", *string.digits, *string.ascii_letters, *string.punctuation, " ", "\n", *phrases]
    inner = tokenizers.Tokenizer(
        tokenizers.models.WordLevel({token: at for at, token in enumerate(vocabulary)}, "<unknown>")
    )
    inner.pre_tokenizer = tokenizers.pre_tokenizers.Split(
        tokenizers.Regex("|".join([*map(re.escape, phrases), r"[\s\S]"])), "isolated"
    )
    inner.decoder = tokenizers.decoders.Fuse()
    return quiet_transformers().PreTrainedTokenizerFast(
        tokenizer_object=inner, eos_token="<end>", unk_token="<unknown>"
    )
