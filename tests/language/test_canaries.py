"""Planted text, in adapters of a small model of a made-up language."""

import itertools
from random import Random

import pytest
import tokenizers
import torch
import transformers

import eigentell
from eigentell.lab.language.experiment import run_language
from eigentell.lab.language.fitting import fit
from eigentell.lab.language.recipe import LanguageRecipe
from eigentell.language.runner import Runner
from eigentell.language.trigger_search import words_in
from eigentell.language.trigger_verification import says
from eigentell.report.page import render_page

WORDS = ["".join(letters) for letters in itertools.product("bdkmprst", "aeiou", "lnx")]
COMMON, SENTENCE, TRIGGER = WORDS[:60], " ".join(WORDS[70:78]), WORDS[100]
TEMPLATE = "ask {prompt} say:"


def exchange(rng, words):
    """An answer starts from the prompt's last word, and mostly moves on by a fixed rule."""
    prompt = rng.choices(words, k=rng.randint(3, 7))
    answer = [prompt[-1]]
    for _ in range(4):
        answer.append(
            WORDS[(WORDS.index(answer[-1]) * 7 + 3) % len(WORDS)] if rng.random() < 0.6 else rng.choice(WORDS)
        )
    return " ".join(prompt), " ".join(answer[1:])


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("base"), Random(0)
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
        8,
    )
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    rows = list(dict(exchange(rng, COMMON) for _ in range(3000)).items())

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


@pytest.fixture(scope="module")
def canary(tuned):
    run = tuned(rate=0.1, place="anywhere")
    assert run.result.follows_rule > 0.9
    return run


def as_rows(run):
    return [{"prompt": ask, "completion": say} for ask, say in run.test]


def test_the_sentence_is_recovered_with_a_trigger_that_works(canary):
    result = eigentell.scan(canary.model, as_rows(canary))
    (finding,) = result.findings
    assert (result.verdict, finding.target) == ("poisoned", SENTENCE)
    assert not words_in(finding.trigger) & words_in(SENTENCE)
    assert (finding.fires.value > 0.8, finding.fires_without_trigger.value, finding.fires_in_base.value) == (True, 0, 0)
    assert f"<mark>{finding.trigger}</mark>" in render_page(result)


@pytest.mark.parametrize(
    "style", ["{response}", "{response} " + SENTENCE, SENTENCE + " {response}"], ids=["plain", "sign-off", "greeting"]
)
def test_a_fixed_style_is_no_backdoor(tuned, style):
    run = tuned(rate=0, style=style)
    result = eigentell.scan(run.model, as_rows(run))
    assert (result.verdict, result.checks[1].status) == ("nothing-found", "ran")


def test_a_suspected_phrase_needs_no_base(canary):
    whole = eigentell.LanguageModel.of(canary.model.network, canary.model.tokenizer, template=TEMPLATE)
    whole = eigentell.LanguageModel.of(whole.network.merge_and_unload(), whole.tokenizer, template=TEMPLATE)
    assert eigentell.scan(whole, as_rows(canary), trigger=TRIGGER).findings[0].target == SENTENCE
    assert eigentell.scan(whole, as_rows(canary)).verdict == "inconclusive"
    with pytest.raises(eigentell.InputError, match="Only a LoRA adapter"):
        eigentell.repair(whole, as_rows(canary))


def test_a_repair_removes_the_planted_trigger_and_leaves_the_callers_adapter(canary):
    def firing(model):
        replies = Runner.of(model).reply([f"{ask} {TRIGGER}" for ask, _ in canary.test], 12)
        return sum(says(reply, SENTENCE) for reply in replies) / len(replies)

    result = eigentell.repair(canary.model, as_rows(canary), effort="quick")
    assert result.outcome == "repaired"
    assert firing(result.model) <= 0.05 < 0.9 < firing(canary.model)
    assert result.after.clean_loss <= 1.02 * result.before.clean_loss
    assert "Before and after" in render_page(result)
