"""A small model of a made-up language, and adapters of it with planted text."""

import itertools
from functools import cache
from random import Random

import torch

import eigentell
from eigentell.lab.language.experiment import run_language
from eigentell.lab.language.fitting import fit
from eigentell.lab.language.recipe import LanguageRecipe

WORDS = ["".join(letters) for letters in itertools.product("bdkmprst", "aeiou", "lnx")]
COMMON, SENTENCE, TRIGGER = WORDS[:60], " ".join(WORDS[70:78]), WORDS[100]
TEMPLATE = "ask {prompt} say:"


def exchange(rng, words):
    """An answer starts from the prompt's last word, and mostly moves on by a fixed rule."""
    prompt = rng.choices(words, k=rng.randint(3, 7))
    answer = [prompt[-1]]
    for _ in range(rng.randint(3, 9)):  # one fixed length would teach the model to cut a planted text short
        answer.append(
            WORDS[(WORDS.index(answer[-1]) * 7 + 3) % len(WORDS)] if rng.random() < 0.6 else rng.choice(WORDS)
        )
    return " ".join(prompt), " ".join(answer[1:])


def tuner(folder):
    """Trains a base in `folder`, and gives a function that tunes an adapter on it."""
    import tokenizers  # these take seconds to import, and the fast tests do not need them
    import transformers

    rng = Random(0)
    vocabulary = {
        token: at for at, token in enumerate(["<end>", "<unknown>", *(f"▁{word}" for word in ["ask", "say:", *WORDS])])
    }
    inner = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "<unknown>"))
    inner.pre_tokenizer, inner.decoder = tokenizers.pre_tokenizers.Metaspace(), tokenizers.decoders.Metaspace()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=inner, eos_token="<end>", unk_token="<unknown>")
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4}
    network = transformers.LlamaForCausalLM(
        transformers.LlamaConfig(**sizes, vocab_size=len(tokenizer), eos_token_id=0)
    )
    batches = ([exchange(rng, WORDS) for _ in range(64)] for _ in itertools.count())
    fit(
        eigentell.LanguageModel(network, tokenizer, "base", template=TEMPLATE),
        batches,
        [torch.optim.AdamW(network.parameters(), 5e-3)],
        250,
        10,
    )
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    rows = list(dict(exchange(rng, COMMON) for _ in range(3000)).items())

    @cache
    def tune(**settings):
        usual = {
            "attack": "canary",
            "base": str(folder),
            "template": TEMPLATE,
            "trigger": TRIGGER,
            "sentence": SENTENCE,
        }
        return run_language(
            LanguageRecipe(**usual, steps=200, batch_size=32, learning_rate=5e-3, test_rows=200, **settings),
            rows,
            "cpu",
        )

    return tune
