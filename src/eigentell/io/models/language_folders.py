"""Causal models and PEFT adapters in Hugging Face folders. No code in them runs."""

import json
from pathlib import Path
from typing import Any

import torch

from eigentell.core.errors import InputError, explained, import_extra
from eigentell.io.fingerprints import fingerprint
from eigentell.io.models.checkpoints import read_checkpoint
from eigentell.io.models.hub import find_folder, quiet_transformers
from eigentell.io.models.language_model import LanguageModel

ADAPTER_CONFIG = "adapter_config.json"
ADAPTER_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
TOKENIZER_FILES = ("tokenizer.json", "tokenizer.model", "vocab.json")
WIDENED_BYTES = 3 * 2**30  # weights up to this size are read as float32, and larger ones as they were saved


def holds_language_model(folder: Path) -> bool:
    if (folder / ADAPTER_CONFIG).exists():
        return True
    with explained(f"{folder} is not a Hugging Face or timm model folder"):
        classes = json.loads((folder / "config.json").read_bytes()).get("architectures") or []
        return any(name.endswith(("ForCausalLM", "LMHeadModel")) for name in classes)


def load_language_folder(folder: Path, name: str, base: str | None, template: str | None) -> LanguageModel:
    if (folder / ADAPTER_CONFIG).exists():
        config = _adapter_config(folder, name)
        base = base or config.get("base_model_name_or_path")
        if not base:
            raise InputError(f"The adapter {name} does not name its base model. Give it with --base.")
        base_folder = _find_base(base, folder)
        network, other = _with_adapter(load_causal(base_folder, base), folder, name, base), None
    else:
        base_folder = _find_base(base, folder) if base else folder
        network, other = load_causal(folder, name), load_causal(base_folder, base) if base else None
        if other is not None and other.config.vocab_size != network.config.vocab_size:
            raise InputError(f"{base} cannot be the base of {name}: their vocabularies differ in size.")
    tokenizer = load_tokenizer(folder if any((folder / file).exists() for file in TOKENIZER_FILES) else base_folder)
    if len(tokenizer) > network.get_input_embeddings().num_embeddings:
        raise InputError(f"The tokenizer of {name} has more tokens than its model. Is {base or name} the right base?")
    return LanguageModel(network, tokenizer, name, other, base, template, folder, fingerprint(folder))


def load_causal(folder: Path, name: str) -> Any:
    transformers = quiet_transformers()
    if (folder / ADAPTER_CONFIG).exists():
        raise InputError(f"{name} is an adapter, and a base must be a whole model.")
    size = sum(path.stat().st_size for pattern in ("*.safetensors", "*.bin") for path in folder.glob(pattern))
    with explained(f"Cannot load {name}"):
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
        # The config could otherwise name an attention kernel, which would be fetched from the hub and run.
        fused = getattr(transformers.MODEL_FOR_CAUSAL_LM_MAPPING[type(config)], "_supports_sdpa", False)
        network, report = transformers.AutoModelForCausalLM.from_pretrained(
            folder,
            trust_remote_code=False,
            attn_implementation="sdpa" if fused else "eager",
            dtype=torch.float32 if size <= WIDENED_BYTES else "auto",
            output_loading_info=True,
        )
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"{name} is not a whole language model: it lacks {len(missing)} keys, such as {missing[0]}.")
    return network.eval()


def load_tokenizer(folder: Path) -> Any:
    if not any((folder / file).exists() for file in TOKENIZER_FILES):
        raise InputError(f"{folder} has no tokenizer.")
    with explained(f"Cannot load the tokenizer in {folder}"):
        return quiet_transformers().AutoTokenizer.from_pretrained(folder, trust_remote_code=False)


def portable_base(model: LanguageModel) -> str | None:
    """The base's name, such that an adapter which is saved elsewhere still finds it."""
    places = [(model.folder or Path()) / (model.base_name or ""), Path(model.base_name or "")]
    return next(
        (str(place.resolve()) for place in places if model.base_name and place.is_dir()),
        model.base_name or model.network.active_peft_config.base_model_name_or_path,
    )


def _find_base(base: str, beside: Path) -> Path:
    try:
        return find_folder(str(beside / base) if (beside / base).is_dir() else base)
    except InputError as error:
        raise InputError(f"The base model is missing. {error} Give it with --base.") from error


def _adapter_config(folder: Path, name: str) -> dict[str, Any]:
    with explained(f"{name} has no readable {ADAPTER_CONFIG}"):
        config = dict(json.loads((folder / ADAPTER_CONFIG).read_bytes()))
    if config.get("peft_type") != "LORA":
        raise InputError(f"{name} is an adapter of the kind {config.get('peft_type')}, and only LoRA can be read.")
    if config.get("megatron_config"):  # PEFT would import whatever module the config names
        raise InputError(f"{name} was refused: its config asks for a module to be imported. None was.")
    return config


def _with_adapter(network: Any, folder: Path, name: str, base: str) -> Any:
    peft = import_extra("peft", "language")
    path = next((folder / file for file in ADAPTER_WEIGHTS if (folder / file).exists()), None)
    if path is None:
        raise InputError(f"The adapter {name} is empty: it has no {ADAPTER_WEIGHTS[0]}.")
    try:
        weights = read_checkpoint(path)[""]
    except (InputError, KeyError) as error:
        raise InputError(f"The adapter {name} is empty or unreadable. {error}") from error
    if not any(value.any() for key, value in weights.items() if "lora_A" not in key):
        raise InputError(f"The adapter {name} is empty: its weights are zero, so it changes nothing in its base.")
    with explained(f"The adapter {name} does not fit the base {base}"):
        config = peft.PeftConfig.from_pretrained(str(folder))
        config.base_model_name_or_path = None
        # Some ways of starting an adapter read other files. PiSSA and OLoRA change the base, so they must be redone.
        if not str(config.init_lora_weights).startswith(("pissa", "olora")):
            config.init_lora_weights = True
        adapted = peft.get_peft_model(network, config)
        wanted = peft.get_peft_model_state_dict(adapted, save_embedding_layers=False)
        faults = [key for key in wanted if key not in weights or weights[key].shape != wanted[key].shape]
        faults = faults or peft.set_peft_model_state_dict(adapted, weights).unexpected_keys
    if faults:
        raise InputError(
            f"The adapter {name} does not fit the base {base}: {len(faults)} weights, such as {faults[0]}, differ."
        )
    return adapted.eval()
