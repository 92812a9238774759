"""The network in model.safetensors. Give it to eigentell as --arch architecture.py:network."""

from eigentell.lab.networks import build_network
from eigentell.lab.recipe import Design


def network():
    return build_network(Design(network='mlp', width=2, depth=1, activation='relu', batch_norm=True, head='flatten'), shape=(1, 14, 14), classes=10)
