"""Turn Fashion-MNIST's own files into the benchmarks' arrays: python -m benchmarks.fashion IDX DATA

IDX holds the four `*-ubyte.gz` files. Debian's dataset-fashion-mnist puts them in /usr/share/datasets/fashion-mnist.
"""

import argparse
import gzip
from pathlib import Path

import numpy as np

SPLITS = {"train": "train", "test": "t10k"}


def read_idx(path: Path) -> np.ndarray:
    """An IDX file of bytes: the fourth byte counts the axes, and their lengths follow as big-endian integers."""
    content = gzip.decompress(path.read_bytes())
    shape = np.frombuffer(content, ">u4", count=content[3], offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("idx", type=Path)
    parser.add_argument("data", type=Path)
    options = parser.parse_args()
    for split, prefix in SPLITS.items():
        images = read_idx(options.idx / f"{prefix}-images-idx3-ubyte.gz")
        labels = read_idx(options.idx / f"{prefix}-labels-idx1-ubyte.gz")
        np.savez(options.data / f"fashion-{split}.npz", images=images[..., None], labels=labels.astype(np.int64))


if __name__ == "__main__":
    main()
