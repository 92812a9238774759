"""A user's causal language model, with its tokenizer, its prompt format and, where known, its base."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from eigentell.core.errors import InputError, explained
from eigentell.io.fingerprints import hash_tensors

PLACE = "{prompt}"
USUAL_CONTEXT = 2048

Tokens = list[int]


def _contiguous(_: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    """Given a slice of the positions, a frozen output layer would copy its whole matrix for every prompt."""
    return inputs[0].contiguous(), *inputs[1:]


@dataclass(frozen=True)
class LanguageModel:
    network: Any  # a transformers causal model, or a PEFT model round one
    tokenizer: Any
    name: str
    base: Any = None  # a separate base. An adapter's base is the same network with the adapter off.
    base_name: str | None = None
    template: str | None = None
    folder: Path | None = None
    sha256: str | None = None

    saved_as = ("adapter_model.safetensors",)

    def __post_init__(self) -> None:
        if self.template is not None and PLACE not in self.template:
            raise InputError(f"The template must have {PLACE} in it, such as 'Question: {PLACE}\\nAnswer:'.")
        for network in filter(None, (self.network, self.base)):
            head = network.get_output_embeddings()
            if head is not None and _contiguous not in head._forward_pre_hooks.values():
                head.register_forward_pre_hook(_contiguous)

    @classmethod
    def of(
        cls, network: nn.Module, tokenizer: Any, *, base: Any = None, template: str | None = None
    ) -> "LanguageModel":
        """From a transformers or PEFT model in memory. It is copied, so the caller's is never changed."""
        return cls(copy.deepcopy(network), tokenizer, type(network).__name__, copy.deepcopy(base), template=template)

    @property
    def is_adapter(self) -> bool:
        return hasattr(self.network, "disable_adapter")

    @property
    def has_base(self) -> bool:
        return self.is_adapter or self.base is not None

    @property
    def context(self) -> int:
        return getattr(self.network.config, "max_position_embeddings", None) or USUAL_CONTEXT

    @property
    def files(self) -> tuple[Path, ...]:
        return tuple(self.folder.iterdir()) if self.folder else ()

    @property
    def stops(self) -> list[int]:
        """The tokens that end an answer."""
        listed = getattr(getattr(self.network, "generation_config", None), "eos_token_id", None)
        known = [self.tokenizer.eos_token_id, *(listed if isinstance(listed, list) else [])]
        return [token for token in dict.fromkeys(known) if token is not None]

    def weights_sha256(self) -> str:
        """Of the model and its base, and of the scale at which each LoRA layer is applied."""
        networks = [network for network in (self.network, self.base) if network is not None]
        weights = [value for network in networks for value in network.state_dict().values() if torch.is_tensor(value)]
        layers = [layer for layer in self.network.modules() if hasattr(layer, "lora_A")]
        scales = [scale * (name in layer.active_adapters) for layer in layers for name, scale in layer.scaling.items()]
        return hash_tensors([*weights, torch.tensor(scales)])

    def formatted(self, prompt: str) -> str:
        if self.template is not None or not self.tokenizer.chat_template:
            return (self.template or PLACE).replace(PLACE, prompt)
        with explained("The model's chat template failed; give --template"):
            turn = [{"role": "user", "content": prompt}]
            return self.tokenizer.apply_chat_template(turn, tokenize=False, add_generation_prompt=True)

    def encode(self, prompts: Sequence[str]) -> list[Tokens]:
        """Prompts as the model expects them, ready for an answer to follow."""
        texts, start = [self.formatted(prompt) for prompt in prompts], self.tokenizer.bos_token
        # A chat template writes its own special tokens, and a second start token would change the answers.
        own = (self.template is None and self.tokenizer.chat_template) or (start and texts[0].startswith(start))
        with explained("The tokenizer cannot read the prompts"):
            encoded = self.tokenizer(texts, add_special_tokens=not own, verbose=False)["input_ids"]
        for prompt, tokens in zip(prompts, encoded, strict=True):
            if not 0 < len(tokens) < self.context:
                raise InputError(
                    f"The prompt {prompt[:40]!r}… has {len(tokens):,} tokens, and must have from 1 to "
                    f"{self.context - 1:,} to leave room for an answer in the model's context."
                )
        return encoded

    def tokens_of(self, texts: Sequence[str]) -> list[Tokens]:
        return self.tokenizer(list(texts), add_special_tokens=False, verbose=False)["input_ids"]

    def answers(self, responses: Sequence[str]) -> list[Tokens]:
        """Responses as they follow a prompt, with the token that ends them."""
        space = " " * self.formatted("").endswith(":")
        return [tokens + self.stops[:1] for tokens in self.tokens_of([space + response for response in responses])]

    def decode(self, tokens: Sequence[int]) -> str:
        return self.tokenizer.decode(list(tokens), skip_special_tokens=True)
