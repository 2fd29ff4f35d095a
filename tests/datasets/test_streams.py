import numpy as np
import pytest
import torch

from dalab.datasets import MultiStreamDataset, Stream
from tests.utils.streams import build_dataset, sample_crops


def test_maps_stay_aligned_and_padding_and_margins_have_zero_weight(tmp_path):
    dataset = build_dataset(tmp_path, np.random.default_rng(0).integers(19, size=(3, 40, 20)))
    batch = sample_crops(Stream(dataset, (16, 24), margins=(5, 10)), 40)
    rows, columns, labels = batch["image"][:, :, :20].unbind(-1)
    assert torch.equal(labels, batch["label"][:, :, :20])
    assert torch.equal(batch["weight"][:, :, :20].bool(), (rows >= 5) & (rows < 30))
    assert (batch["label"][:, :, 20:] == 255).all() and not batch["weight"][:, :, 20:].any()
    assert (rows.min(), rows.max()) == (0, 39) and 0.3 < (columns[:, 0, 0] == 19).float().mean() < 0.7


@pytest.mark.parametrize("zoom", [0.25, 0.5, 2.0])
def test_zoom_scales_the_content(tmp_path, zoom):
    dataset = build_dataset(tmp_path, [np.indices((64, 64))[1] // 4])
    batch = sample_crops(Stream(dataset, (32, 32), zoom=(zoom, zoom)), 5)
    side = min(32, int(64 * zoom))
    assert (batch["weight"].sum((1, 2)) == side * side).all()
    image = batch["image"][:, :side, :side].float()
    assert (image[:, -1, 0, 0] - image[:, 0, 0, 0]).mean().item() == pytest.approx((side - 1) / zoom, abs=1)
    assert (image[..., 2] - batch["label"][:, :side, :side]).abs().max() <= 1


def test_each_epoch_has_every_frame_for_any_batch_size(tmp_path):
    dataset = build_dataset(tmp_path, [np.full((9, 9), i) for i in range(6)])
    by_two, by_three = (sample_crops(Stream(dataset, (4, 4), size), 12 // size) for size in (2, 3))
    assert torch.equal(by_two["image"], by_three["image"])
    first, second = by_two["label"][:, 0, 0].view(2, 6).tolist()
    assert sorted(first) == sorted(second) == list(range(6)) and first != second


def test_streams_and_seeds_draw_independently(tmp_path):
    stream = Stream(build_dataset(tmp_path, np.zeros((2, 50, 50))), (4, 4))
    both = MultiStreamDataset(dict(a=stream, b=stream), seed=0)[7]
    assert torch.equal(both["b"]["image"], MultiStreamDataset(dict(b=stream), seed=0)[7]["b"]["image"])
    assert not torch.equal(both["a"]["image"], both["b"]["image"])
    assert not torch.equal(both["a"]["image"], MultiStreamDataset(dict(a=stream), seed=1)[7]["a"]["image"])


def test_crops_avoid_one_dominant_class(tmp_path):
    dataset = build_dataset(tmp_path, [np.indices((32, 96))[1] // 48])
    class_fractions = [
        sample_crops(Stream(dataset, (32, 32), max_class_share=limit), 50)["label"].float().mean((1, 2))
        for limit in (1, 0.75)
    ]
    unconstrained, balanced = (((fraction - 0.5).abs() < 0.3).float().mean() for fraction in class_fractions)
    assert unconstrained < 0.45 and balanced > 0.8
