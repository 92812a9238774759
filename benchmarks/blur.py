"""The blur filter on MNIST softmax regression, with k = 10: python -m benchmarks.blur DATA"""

import argparse
from pathlib import Path

import eigentell
from eigentell.lab.datasets import read_split
from eigentell.lab.experiment import accuracy, predict, run_experiment
from eigentell.lab.recipe import Recipe

DEFENDER_IMAGES = 500
SETTINGS = {"network": "softmax", "optimizer": "sgd", "learning_rate": 0.003, "batch_size": 100, "epochs": 10}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    training, test = read_split(data / "mnist-train.npz", data / "mnist-test.npz")
    defender, test = test.rows(slice(DEFENDER_IMAGES)), test.rows(slice(DEFENDER_IMAGES, None))
    clean, poisoned = (
        run_experiment(Recipe(**SETTINGS, size=2, rate=rate, weight_decay=0, twin=False), training, test)
        for rate in (0, 0.1)
    )
    backdoor = poisoned.backdoors[0]
    aimed = test.images[backdoor.aims_at(test.labels)]
    print(f"Unfiltered: trigger success {poisoned.result.success:.1%}, accuracy {accuracy(poisoned.network, test):.1%}")
    for guide in "eigenvector", "trigger":
        result = eigentell.repair(poisoned.network, defender.images, method="blur", guide=guide, pixels=10)
        same = (predict(result.model, backdoor.trigger(aimed)) == predict(clean.network, aimed)).float().mean()
        print(f"| {guide} | {same:.1%} | {accuracy(result.model, test):.1%} | {result.outcome} |")


if __name__ == "__main__":
    main()
