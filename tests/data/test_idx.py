import gzip
import struct

import numpy as np
import pytest

from gen_testing import InputError
from tests.support.helpers import idx_bytes, read_dataset, write_idx

IMAGES = np.random.RandomState(0).randint(0, 256, (6, 5, 5), dtype=np.uint8)
LABELS = np.array([0, 1, 2, 0, 1, 2], dtype=np.uint8)


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("train-{}-idx{}-ubyte.gz", gzip.compress),
        ("train-{}-idx{}-ubyte.gz", bytes),  # a browser unpacked it and kept the name
        ("train-{}.idx{}-ubyte", bytes),
        ("MNIST/raw/train-{}-idx{}-ubyte", bytes),
        ("emnist-digits-train-{}-idx{}-ubyte.GZ", gzip.compress),
    ],
)
def test_idx_files_are_read_as_people_have_them(tmp_path, name, pack):
    for part, array in (("images", IMAGES), ("labels", LABELS)):
        path = tmp_path / name.format(part, array.ndim)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pack(idx_bytes(array)))
        path.with_name(f"._{path.name}").write_bytes(b"what macOS leaves in archives")
    dataset = read_dataset(tmp_path)
    np.testing.assert_array_equal(dataset.images[..., 0], IMAGES)
    np.testing.assert_array_equal(dataset.labels, LABELS)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (idx_bytes(IMAGES)[:-1], "truncated"),
        (idx_bytes(IMAGES) + b"x", "longer"),
        (gzip.compress(idx_bytes(IMAGES))[:-20], "cannot be read"),
        (b"", "cannot be read"),
        (b"<html></html>", "not an IDX file"),
        (struct.pack(">4s3I", b"\0\0\x08\x03", 2**31, 2**31, 2**31), "over the limit"),
        (idx_bytes(IMAGES[:4]), "belong together"),
        (idx_bytes(np.zeros((6, 5, 5, 2), np.uint8)), "grey or RGB"),
    ],
    ids=range(8),
)
def test_bad_images_are_named(tmp_path, content, cause):
    write_idx(tmp_path, IMAGES, LABELS)
    (tmp_path / "train-images-idx3-ubyte.gz").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_dataset(tmp_path)


def test_two_data_sets_in_one_folder_are_not_guessed_between(tmp_path):
    for name in ("MNIST", "FashionMNIST"):
        write_idx(tmp_path / name, IMAGES, LABELS)
    with pytest.raises(InputError, match="several sets"):
        read_dataset(tmp_path)


def test_mnist_itself(shared):
    test = read_dataset(shared / "data/mnist", "test")
    assert test.images.shape == (10_000, 28, 28, 1)
    assert test.class_counts == [980, 1135, 1032, 1010, 982, 892, 958, 1028, 974, 1009]
