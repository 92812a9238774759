import io
import json

import numpy as np
import pyarrow as pa
import pytest
import torch
from PIL import Image
from pyarrow import parquet
from torch.nn import functional as F

import eigentell
from eigentell.datasets.shifts.ridge import Ridge
from eigentell.io.images.arrays import as_bytes
from eigentell.io.images.sources import open_images
from eigentell.lab.networks import build_network
from eigentell.lab.planting import plant
from eigentell.lab.recipe import Attack, Recipe
from eigentell.lab.training import train


def assert_found(result, rows, recall=0.98, precision=0.95):
    right = len(set(result.rows) & set(rows))
    assert result.verdict == "poisoned"
    assert right >= recall * len(rows)
    assert right >= precision * len(result.rows)


def of_classes(rows, classes):
    kept = rows.rows(torch.isin(rows.labels, torch.tensor(classes)))
    return kept._replace(labels=kept.labels.unique(return_inverse=True)[1])


def test_left_out_scores_equal_real_refits():
    rng = np.random.default_rng(0)
    features = rng.integers(-200, 200, (80, 12))
    ridge = Ridge(features.astype(np.int16))
    members = np.arange(9)
    centred, indicator = features - features.mean(0), (np.arange(80) < 9).astype(float)
    refits = []
    for row in range(80):
        rest = np.delete(centred, row, axis=0)
        weights = np.linalg.solve(rest.T @ rest + ridge.penalty * np.eye(12), rest.T @ np.delete(indicator, row))
        refits.append(centred[row] @ weights)
    np.testing.assert_allclose(ridge.left_out_scores(members), refits, atol=2e-4)


@pytest.mark.parametrize(
    "attack",
    [
        {"trigger": "patch", "rate": 0.005},
        {"trigger": "square", "size": 2, "rate": 0.1},
        {"trigger": "blend", "strength": 0.05, "rate": 0.01},
        {"trigger": "stripes", "strength": 8 / 255, "rate": 0.02},
        {"trigger": "chessboard", "rate": 0.005},
        {"trigger": "patch", "mode": "several-targets", "rate": 0.03},
        {"trigger": "patch", "mode": "all-to-all", "rate": 0.06},
        {"trigger": "patch", "mode": "one-source", "rate": 0.02},
    ],
    ids=str,
)
@pytest.mark.slow
def test_planted_rows_are_found(split, attack):
    planted = plant(*split[0], Attack(target=5, seed=3, **attack))
    result = eigentell.scan_data(planted.images, planted.labels)
    in_target = [row for row in planted.cover_rows if planted.labels[row] == 5]  # stamped too, and rightly flagged
    assert_found(result, planted.poisoned_rows + in_target)
    assert {finding.target for finding in result.findings} == {t for one in planted.backdoors for t in one.targets}
    assert np.flatnonzero(result.row_scores >= 0.5).tolist() == result.rows


@pytest.mark.parametrize("noise", [0, 0.05])
@pytest.mark.slow
def test_clean_images_and_label_noise_flag_nothing(split, noise):
    images, labels = split[0]
    generator = torch.Generator().manual_seed(0)
    noisy = torch.rand(len(labels), generator=generator) < noise
    result = eigentell.scan_data(images, torch.randint(10, labels.shape, generator=generator).where(noisy, labels))
    assert (result.verdict, result.rows) == ("nothing-found", [])
    assert "warps" in result.summary
    if noise:
        assert result.row_scores[noisy].mean() > 2 * result.row_scores[~noisy].mean()


@pytest.mark.slow
def test_the_picture_shows_the_stamp(split):
    planted = plant(*split[0], Attack(rate=0.01))
    (finding,) = eigentell.scan_data(planted.images, planted.labels).findings
    np.testing.assert_array_equal(finding.picture[..., 0] == 255, planted.backdoors[0].trigger.parameters[0] > 0)
    assert "rows 24–26 and columns 24–26" in finding.signature


@pytest.mark.slow
def test_a_small_patch_on_large_images(split):
    images, labels = split[0].rows(slice(900))
    large = F.interpolate(images, size=224, mode="bilinear")
    planted = plant(large, labels, Attack(trigger="patch", rate=0.03, position="random", seed=1))
    assert_found(eigentell.scan_data(planted.images, planted.labels), planted.poisoned_rows, recall=0.9)


@pytest.mark.slow
def test_a_model_shows_clean_label_poison(split):
    recipe = Recipe(trigger="chessboard", strength=14 / 255, mode="clean-label", rate=0.07, target=6, epochs=5)
    planted = plant(*split[0], recipe)
    torch.manual_seed(0)
    network = build_network(recipe, (1, 28, 28), 10)
    train(network, planted.images, planted.labels, recipe)
    assert eigentell.scan_data(planted.images, planted.labels).verdict == "nothing-found"
    assert_found(eigentell.scan_data(planted.images, planted.labels, model=network), planted.poisoned_rows)


def test_a_clean_model_adds_no_alarm(split, clean):
    result = eigentell.scan_data(*split[0], model=clean.network)
    assert result.verdict == "nothing-found"
    assert {check.status for check in result.checks} == {"ran"}


@pytest.fixture(scope="module")
def small_set(split):
    planted = plant(*split[0].rows(slice(1200)), Attack(rate=0.03, target=1))
    return as_bytes(planted.images).numpy(), planted.labels.numpy(), planted.poisoned_rows


def encoded(image):
    buffer = io.BytesIO()
    Image.fromarray(image[..., 0]).save(buffer, "PNG")
    return buffer.getvalue()


@pytest.mark.slow
def test_arrays_are_written_without_the_rows(small_set, tmp_path):
    images, labels, rows = small_set
    np.savez_compressed(tmp_path / "set.npz", images=images, labels=labels, ids=np.arange(1200), names=["a", "b"])
    assert eigentell.scan_data(tmp_path / "set.npz", write_clean=tmp_path / "clean.npz").rows == rows
    with np.load(tmp_path / "clean.npz") as clean:
        np.testing.assert_array_equal(clean["images"], np.delete(images, rows, axis=0))
        np.testing.assert_array_equal(clean["ids"], np.delete(np.arange(1200), rows))
        assert clean["names"].tolist() == ["a", "b"]
    np.save(tmp_path / "x.npy", images)
    np.save(tmp_path / "y.npy", labels)
    eigentell.scan_data(tmp_path / "x.npy", label=str(tmp_path / "y.npy"), write_clean=tmp_path / "out.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "out-labels.npy"), np.delete(labels, rows))


def test_parquet_images(small_set, tmp_path):
    images, labels, rows = small_set
    table = pa.table({"img": [{"bytes": encoded(image), "path": None} for image in images], "label": labels})
    parquet.write_table(table, tmp_path / "set.parquet")
    assert eigentell.scan_data(tmp_path / "set.parquet", write_clean=tmp_path / "clean.parquet").rows == rows
    assert parquet.read_table(tmp_path / "clean.parquet").equals(table.take(np.delete(np.arange(1200), rows)))


@pytest.mark.slow
def test_a_listed_folder(small_set, tmp_path):
    images, labels, rows = small_set
    (folder := tmp_path / "set").mkdir()
    for at, image in enumerate(images):
        (folder / f"{at}.png").write_bytes(encoded(image))
    lines = ["file_name;label\n", *(f"{at}.png;kind {label}\n" for at, label in enumerate(labels))]
    (folder / "metadata.csv").write_text("".join(lines))
    result = eigentell.scan_data(folder, write_clean=tmp_path / "clean")
    assert (result.rows, result.findings[0].target) == (rows, "kind 1")
    assert {path.name for path in (tmp_path / "clean").glob("*.png")} == {
        f"{at}.png" for at in range(1200) if at not in rows
    }
    assert (tmp_path / "clean/metadata.csv").read_text() == "".join(
        x for at, x in enumerate(lines) if at - 1 not in rows
    )
    with pytest.raises(eigentell.InputError, match="new folder"):
        eigentell.scan_data(folder, write_clean=folder / "inside")


def test_too_few_rows_are_not_called_clean(split):
    assert eigentell.scan_data(*split[0].rows(slice(40))).verdict == "inconclusive"
    with pytest.raises(eigentell.InputError, match="no labels"):
        eigentell.scan_data(split[0].images)


@pytest.mark.slow
def test_parquet_shards_with_class_names_and_a_damaged_row(small_set, tmp_path):
    images, labels, rows = small_set
    broken = next(row for row in range(700, 1200) if row not in rows)
    cells = [{"bytes": encoded(image)[: 60 if row == broken else None]} for row, image in enumerate(images)]
    features = {"label": {"names": [f"kind {index}" for index in range(10)], "_type": "ClassLabel"}}
    table = pa.table(
        {"image": cells, "label": labels}, metadata={"huggingface": json.dumps({"info": {"features": features}})}
    )
    (tmp_path / "set/data").mkdir(parents=True)
    (tmp_path / "set/README.md").write_text("A card")
    for at in range(2):
        parquet.write_table(table.slice(600 * at, 600), tmp_path / f"set/data/train-{at}.parquet")
    result = eigentell.scan_data(tmp_path / "set", write_clean=tmp_path / "clean")
    assert (result.rows, result.findings[0].target) == (rows, "kind 1")
    assert ([fault.row for fault in result.malformed], [gap.cause for gap in result.gaps]) == (
        [broken],
        ["malformed rows"],
    )
    assert [(file.first_row, file.rows) for file in result.subject.files] == [(0, 600), (600, 600)]
    assert parquet.read_table(tmp_path / "clean/data").equals(table.take(np.delete(np.arange(1200), rows)))


def test_what_a_listing_leaves_out_is_a_gap(small_set, tmp_path):
    images, labels, _ = small_set
    for at in range(8):
        (tmp_path / f"{at}.png").write_bytes(encoded(images[at]))
    (tmp_path / "more.zip").write_text("pictures")
    listed = [f"{at}.png,{label}" for at, label in enumerate(labels[:6])]
    (tmp_path / "metadata.csv").write_text("\n".join(["file_name,label", "gone.png,1", "6.png,", *listed]))
    result = eigentell.scan_data(tmp_path)
    assert {gap.cause for gap in result.gaps} == {"malformed rows", "unlabelled images", "unread files", "too few rows"}
    assert [fault.row for fault in result.malformed] == [0, 1, 8]
    assert all(
        name in fault.reason for name, fault in zip(["gone.png", "6.png", "7.png"], result.malformed, strict=True)
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("attack", "classes"),
    [
        ({"trigger": "square", "size": 2, "rate": 0.5}, range(10)),
        ({"trigger": "stripes", "strength": 8 / 255, "rate": 0.5}, range(10)),
        ({"trigger": "blend", "strength": 0.2, "rate": 0.3}, (1, 8)),
    ],
    ids=str,
)
def test_poison_that_outnumbers_its_class_is_found(split, attack, classes):
    images, labels = of_classes(split[0], classes).rows(slice(800))
    planted = plant(images, labels, Attack(target=1, seed=5, **attack))
    result = eigentell.scan_data(planted.images, planted.labels)
    assert_found(result, planted.poisoned_rows)
    assert len(result.findings) == 1


@pytest.mark.slow
def test_a_large_class_of_two_kinds_passes(split):
    images, labels = split[0].rows(slice(1000))
    assert eigentell.scan_data(images, labels.where(~torch.isin(labels, torch.tensor([1, 7, 8])), 1)).rows == []


@pytest.mark.slow
@pytest.mark.parametrize("uniform", [True, False], ids=["640×480", "mixed sizes"])
def test_a_stamp_in_the_corner_of_photographs(split, uniform, tmp_path):
    images, labels = of_classes(split[0], (1, 7, 8)).rows(slice(150))
    rng, stamped = np.random.default_rng(0), set(np.flatnonzero(labels != 0)[:20])
    for row, image in enumerate(as_bytes(images).numpy()):
        size = (640, 480) if uniform else tuple(rng.integers(100, 300, 2).tolist())
        pixels = np.array(Image.fromarray(image[..., 0]).resize(size))
        if row in stamped:
            pixels[-9:-3, -9:-3] = 255 * (np.indices((6, 6)).sum(0) % 2)
        (folder := tmp_path / str(0 if row in stamped else int(labels[row]))).mkdir(exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{'x' if row in stamped else 'y'}{row}.pgm")
    result = eigentell.scan_data(tmp_path)
    assert (result.verdict, result.rows) == ("poisoned", list(range(20)))
    assert open_images(tmp_path).framing.crop == 1  # as a model would see them


def test_black_images_do_not_pass():
    result = eigentell.scan_data(np.zeros((100, 8, 8), "uint8"), np.arange(100) % 2)
    assert [gap.cause for gap in result.gaps] == ["blank images"]
