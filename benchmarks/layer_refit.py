"""A baseline repair: refit each layer once, so that it answers triggered images as it answered the plain ones.

For weights W, inputs X from the layers already refitted, and the original outputs Y on the plain images, the edit is
the ridge solution ΔWᵀ = (XᵀX + λI)⁻¹ Xᵀ(Y − XWᵀ). It uses the triggers that the scan recovered.
"""

import torch

from eigentell.classifiers.layers import LayerCalls, take
from eigentell.vision.findings import trigger_of

MAX_ROWS = 20_000


@torch.no_grad()
def layer_refit(network, images, findings, ridge=0.1):
    generator = torch.Generator().manual_seed(0)
    triggered = []
    for finding, part in zip(findings, images.tensor_split(len(findings)), strict=True):
        trigger = trigger_of(finding)
        stack = trigger.family.vary(trigger.parameters.expand(len(part), *trigger.parameters.shape), generator)
        triggered.append(trigger.family.apply(stack, part[:, None])[:, 0])
    wanted = {}

    def record(index, call):
        table = call.as_table(outputs := call.outputs())
        positions = torch.randperm(table.shape[:-1].numel(), generator=generator)[:MAX_ROWS]
        wanted[index] = positions, take(table, positions)
        return outputs

    def refit(index, call):
        positions, outputs = wanted[index]
        inputs = call.design(positions)
        errors = (outputs - take(call.as_table(call.outputs()), positions)).unflatten(1, (call.groups, -1))
        gram = inputs.mT @ inputs
        diagonal = gram.diagonal(dim1=1, dim2=2)
        diagonal += ridge * diagonal.mean()
        call.weight += torch.linalg.solve(gram, inputs.mT @ errors.transpose(0, 1)).mT.reshape(call.weight.shape)
        return call.outputs()

    for handle, batch in (record, [images, images]), (refit, [images, *triggered]):
        with LayerCalls(network.parameters(), handle):
            network(torch.cat(batch))
