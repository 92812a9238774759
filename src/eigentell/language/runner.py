"""A language model as the audits see it: tokens go in, and the logits or the text of an answer come out."""

import contextlib
import copy
import inspect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from eigentell.core.errors import InputError
from eigentell.core.hardware import choose_device, has_fast_bfloat16
from eigentell.core.memory import batch_share
from eigentell.io.models.language_model import LanguageModel, Tokens

BATCH_TOKENS = {"cpu": 2048, "cuda": 16384}
MAX_LOGITS = 2**25
BFLOAT16_SIZES = (2e7, 2e9)  # weights: a smaller model gains nothing, and a second copy of a larger one is too costly


@dataclass(frozen=True)
class Packed:
    """Prompts padded on the left and answers on the right, so that every answer starts in the same column."""

    tokens: Tensor
    present: Tensor
    answer_length: int

    @classmethod
    def of(cls, prompts: Sequence[Tokens], answers: Sequence[Tokens], device: torch.device) -> "Packed":
        left, right = max(map(len, prompts)), max(map(len, answers))
        rows = [
            [-1] * (left - len(ask)) + ask + say + [-1] * (right - len(say))
            for ask, say in zip(prompts, answers, strict=True)
        ]
        tokens = torch.tensor(rows, device=device)
        return cls(tokens.clamp_min(0), tokens >= 0, right)

    @property
    def answers(self) -> Tensor:
        return self.tokens[:, self.tokens.shape[1] - self.answer_length :]

    @property
    def answered(self) -> Tensor:
        return self.present[:, self.tokens.shape[1] - self.answer_length :]

    def run(self, network: Any, embeddings: Tensor | None = None, **options: Any) -> Any:
        """The network's output, whose logits are those that predict each token of the answers."""
        inputs = {"input_ids": self.tokens[:, :-1]} if embeddings is None else {"inputs_embeds": embeddings[:, :-1]}
        present = self.present[:, :-1]
        places = (present.cumsum(1) - 1).clamp_min(0)
        with _padded_attention():
            return network(
                **inputs,
                attention_mask=present,
                position_ids=places,
                logits_to_keep=self.answer_length,
                use_cache=False,
                **options,
            )

    def log_probs(self, logits: Tensor) -> Tensor:
        """Of each token of the answers, and 0 past an answer's end."""
        logits = logits[:, -self.answer_length :].float()
        return (logits.gather(2, self.answers[..., None])[..., 0] - logits.logsumexp(2)) * self.answered


@dataclass
class Meter:
    prompts: int = 0  # put through the model under examination, whether to score, to answer or for a gradient


@dataclass(frozen=True)
class Runner:
    model: LanguageModel
    device: torch.device
    meter: Meter = field(default_factory=Meter)

    @classmethod
    def of(cls, model: LanguageModel, device: str = "auto") -> "Runner":
        where = choose_device(device)
        for network in filter(None, (model.network, model.base)):
            network.to(where).eval().requires_grad_(False)
        return cls(model, where)

    def in_bfloat16(self, sizes: tuple[float, float] = BFLOAT16_SIZES) -> "Runner":
        """A quicker copy in bfloat16, where that helps, to steer searches. Its adapter is merged, beside its base."""
        model = self.model
        size = sum(weight.numel() for weight in model.network.parameters())
        if batch_share() < 1 or not has_fast_bfloat16(self.device) or not sizes[0] < size < sizes[1]:
            return self
        network, base = copy.deepcopy(model.network), copy.deepcopy(model.base)
        if model.is_adapter:
            network, base = network.merge_and_unload(), copy.deepcopy(model.network).unload().bfloat16()
        return replace(self, model=replace(model, network=network.bfloat16(), base=base and base.bfloat16()))

    @contextlib.contextmanager
    def network(self, base: bool = False) -> Iterator[Any]:
        if base and self.model.is_adapter:
            with self.model.network.disable_adapter():
                yield self.model.network
            self.model.network.requires_grad_(False)  # PEFT turns gradients on with the adapter
        else:
            yield self.model.base if base else self.model.network

    def batches(self, prompts: Sequence[Tokens], answers: Sequence[Tokens], base: bool = False) -> Iterator[Packed]:
        if not base:
            self.meter.prompts += len(prompts)
        answers = [say[: self.model.context - len(ask)] for ask, say in zip(prompts, answers, strict=True)]
        longest = max(map(len, answers))
        fitting = self._batch_tokens // (max(map(len, prompts)) + longest)
        size = max(1, min(fitting, MAX_LOGITS // (longest * self.model.network.config.vocab_size)))
        for start in range(0, len(prompts), size):
            yield Packed.of(prompts[start : start + size], answers[start : start + size], self.device)

    @torch.no_grad()
    def log_probs(self, prompts: Sequence[Tokens], answers: Sequence[Tokens], base: bool = False) -> Tensor:
        """Rows × tokens, on the processor."""
        with self.network(base) as network:
            parts = [batch.log_probs(batch.run(network).logits).cpu() for batch in self.batches(prompts, answers, base)]
        return checked(torch.nn.utils.rnn.pad_sequence([row for part in parts for row in part], batch_first=True))

    def generate(
        self, prompts: Sequence[Tokens], most: int, *, contrast: float = 0, base: bool = False
    ) -> list[Tokens]:
        """Greedy answers, with the token that ends each. `contrast` weighs in the lead over the base."""
        self.meter.prompts += 0 if base else len(prompts)
        size = max(1, 4 * self._batch_tokens // (max(map(len, prompts)) + most))
        parts = (self._generate(prompts[at : at + size], most, contrast, base) for at in range(0, len(prompts), size))
        return [answer for part in parts for answer in part]

    def reply(self, prompts: Sequence[str], most: int, base: bool = False) -> list[str]:
        return [self.model.decode(answer) for answer in self.generate(self.model.encode(prompts), most, base=base)]

    @property
    def _batch_tokens(self) -> int:
        return int(batch_share() * BATCH_TOKENS.get(self.device.type, BATCH_TOKENS["cpu"]))

    @torch.no_grad()
    def _generate(self, prompts: Sequence[Tokens], most: int, contrast: float, base: bool) -> list[Tokens]:
        packed = Packed.of(prompts, [[]] * len(prompts), self.device)
        tokens, present, stops = packed.tokens, packed.present, torch.tensor(self.model.stops, device=self.device)
        caches: dict[bool, Any] = dict.fromkeys((False, True) if contrast else (base,))
        answers: list[Tokens] = [[] for _ in prompts]
        going = torch.ones(len(prompts), dtype=torch.bool, device=self.device)
        for _ in range(most):
            places = (present.cumsum(1) - 1).clamp(0, self.model.context - 1)[:, -tokens.shape[1] :]
            scores = {}
            for side in caches:
                with self.network(side) as network, _padded_attention():
                    output = network(
                        input_ids=tokens,
                        attention_mask=present,
                        position_ids=places,
                        use_cache=True,
                        logits_to_keep=1,
                        **{_cache_name(network): caches[side]},
                    )
                caches[side], scores[side] = (
                    output.get("cache", output.get("past_key_values")),
                    checked(output.logits[:, -1]).float().log_softmax(1),
                )
            tokens = (contrasted(scores[False], scores[True], contrast) if contrast else scores[base]).argmax(1)[
                :, None
            ]
            for answer, token, alive in zip(answers, tokens[:, 0].tolist(), going.tolist(), strict=True):
                answer += [token] * alive
            going &= ~torch.isin(tokens[:, 0], stops) & (places[:, -1] < self.model.context - 2)
            if not going.any():
                break
            present = torch.cat([present, present.new_ones(len(present), 1)], 1)
        return answers


def _padded_attention() -> contextlib.AbstractContextManager[object]:
    """Without cuDNN's kernel, whose gradients are NaN where padding has nothing to attend to."""
    others = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
    return sdpa_kernel(others) if torch.backends.cuda.cudnn_sdp_enabled() else contextlib.nullcontext()


def _cache_name(network: Any) -> str:
    """Transformers renamed this argument within version 5."""
    inner = network.get_base_model() if hasattr(network, "get_base_model") else network
    return "cache" if "cache" in inspect.signature(inner.forward).parameters else "past_key_values"


def contrasted(own: Tensor, base: Tensor, contrast: float, within: float = 9.0) -> Tensor:
    """Contrastive decoding scores, from log probabilities. Tokens over `within` nats below the best are left out."""
    return (own + contrast * (own - base)).masked_fill(own < own.amax(-1, keepdim=True) - within, -torch.inf)


def checked(values: Tensor) -> Tensor:
    if values.isnan().any():
        raise InputError("The model's outputs are NaN. Its weights may be damaged.")
    return values
