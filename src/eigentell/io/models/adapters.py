"""Write adapters and Hugging Face models as the files of their folders."""

import copy
from typing import Any

from eigentell.core.errors import import_extra
from eigentell.io.models.checkpoints import serialise_weights
from eigentell.io.outputs import files_written_by


def saved_files(*parts: Any) -> dict[str, bytes]:
    """What `save_pretrained` writes for each part."""
    return files_written_by(lambda folder: [part.save_pretrained(folder) for part in parts])


def adapter_weights(network: Any) -> bytes:
    return serialise_weights(
        import_extra("peft", "language").get_peft_model_state_dict(network, save_embedding_layers=False)
    )


def export_adapter(network: Any, base: str | None) -> dict[str, bytes]:
    config = copy.copy(network.active_peft_config)
    config.base_model_name_or_path, config.inference_mode = base, True
    return saved_files(config) | {"adapter_model.safetensors": adapter_weights(network)}
