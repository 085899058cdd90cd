"""Every way to keep labelled images gives the same data set."""

import io
import json
import re
import shutil
import struct
import sys
import tarfile
import tracemalloc
import zipfile
import zlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from gen_testing import InputError
from gen_testing.data import large_arrays
from gen_testing.data.classes import match_labels, sort_class_names
from gen_testing.data.reader import open_data
from tests.support.helpers import read_dataset

IMAGES = np.random.RandomState(0).randint(0, 256, (6, 32, 32, 3), dtype=np.uint8)
LABELS = np.array([0, 0, 1, 1, 2, 2])
NAMES = ("cat", "dog", "émeu")
FILES = [f"{NAMES[label]}/{row}.png" for row, label in enumerate(LABELS)]


def save(path, image, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(path, **options)


def folders(root="d"):
    for file, image in zip(FILES, IMAGES, strict=True):
        save(f"{root}/{file}", image)
    return root


def untidy():
    folders("d/export/train")
    for stray in ("cat/Thumbs.db", "cat/._0.png", ".DS_Store", "dog/notes.txt", "README.md"):
        Path("d/export/train", stray).write_text("x")
    for stray in ("d/__MACOSX/cat/0.png", "d/export/train/cat/.ipynb_checkpoints/0.png"):
        save(stray, IMAGES[5])
    save("d/export/val/dog/9.png", IMAGES[0])
    Path("d/export/train/cat/0.png").rename("d/export/train/cat/0.PNG")
    Path("d/export/train/cat/loop").symlink_to("..")
    return "d"


def nvidia():
    with zipfile.ZipFile("d.zip", "w") as archive:
        for row, file in enumerate(FILES):
            archive.write(f"{folders()}/{file}", f"00000/img{row}.png")
        pairs = [[f"00000/img{row}.png", int(label)] for row, label in enumerate(LABELS)]
        archive.writestr("dataset.json", json.dumps({"labels": pairs}))
    return "d.zip"


def cifar():
    Path("d").mkdir()
    rows = np.hstack([LABELS[:, None], IMAGES.transpose(0, 3, 1, 2).reshape(6, -1)])
    for name, part in {
        "data_batch_1": rows[:4],
        "data_batch_2": rows[4:],
        "test_batch": rows[:1],
    }.items():
        Path(f"d/{name}.bin").write_bytes(part.astype(np.uint8).tobytes())
    Path("d/batches.meta.txt").write_text("\n".join(NAMES) + "\n\n", encoding="utf-8")
    return shutil.make_archive("cifar", "gztar", base_dir="d")


def npz(**arrays):
    np.savez_compressed("d.npz", **arrays)
    return "d.npz"


def table(header="path,label", row="{0},{1}", encoding="utf-8"):
    lines = [row.format(file, file.split("/")[0], Path(file).stem) for file in FILES]
    Path(folders(), "labels.csv").write_text("\r\n".join([header, *lines]), encoding=encoding)
    return "d/labels.csv"


def flat_with_table():
    table("id,class", "{2},{1}")
    for file in FILES:
        Path("d", file).rename(Path("d", Path(file).name))
    return shutil.make_archive("flat", "zip", "d")


FORMS = {
    "folders": folders,
    "untidy folders": untidy,
    "zip": lambda: shutil.make_archive("a", "zip", folders()),
    "tar": lambda: shutil.make_archive("a", "tar", base_dir=folders()),
    "tar.xz": lambda: shutil.make_archive("a", "xztar", folders()),
    "nvidia": nvidia,
    "cifar": cifar,
    "npz": lambda: npz(images=IMAGES, classes=LABELS),
    "npz as Keras": lambda: npz(
        x_train=IMAGES, y_train=LABELS[:, None], x_test=IMAGES[:1], y_test=[2]
    ),
    "npz as torch": lambda: npz(X=IMAGES.transpose(0, 3, 1, 2) / 127.5 - 1, y=np.eye(3)[LABELS]),
    "npz of names": lambda: npz(
        data=np.asfortranarray(IMAGES / 255), target=np.array(NAMES)[LABELS]
    ),
    "csv": table,
    "csv from Excel": lambda: table("Our photos\r\n\r\nClass;File Name", "{1}; {0}\r\n;", "cp1252"),
    "csv of stems": lambda: table("image_id\tlabel", "{2}\t{1}", "utf-16"),
    "csv in a zip": flat_with_table,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_images_and_labels(form):
    found = read_dataset(FORMS[form]())
    np.testing.assert_array_equal(found.images, IMAGES)
    np.testing.assert_array_equal(found.labels, LABELS)
    assert found.names in (NAMES, ("0", "1", "2"))


def test_a_class_may_be_called_train_and_a_split_seg_train():
    Path(folders(), "dog").rename("d/train")
    assert read_dataset("d").names == ("cat", "train", "émeu")
    folders("e/seg_train"), folders("e/seg_test")
    assert read_dataset("e", "test").names == NAMES


def test_nearly_black_images_are_warned_of(capsys):
    read_dataset(npz(images=IMAGES // 16, labels=LABELS))
    assert "no pixel above 15" in capsys.readouterr().err


def test_a_test_split_has_the_classes_of_the_training_split():
    assert read_dataset(untidy(), "test").labels.tolist() == [1]


def test_images_come_as_people_have_them():
    upright = np.zeros((16, 16), np.uint8)
    upright[:8], upright[8:, :8] = 255, 102
    turned = Image.Exif()
    turned[0x0112] = 6
    hidden = np.dstack(
        [np.where(upright == 255, 0, upright)] * 3 + [np.where(upright == 255, 0, 255)]
    )
    wide = np.pad(upright.repeat(4, 0).repeat(4, 1), [(0, 0), (20, 20)], mode="edge")
    save("d/a/plain.bmp", upright)
    save("d/a/palette.GIF", Image.fromarray(upright).convert("P"))
    save("d/a/alpha.png", hidden.astype(np.uint8))
    save("d/a/deep.png", upright.astype(np.uint16) * 257)
    save("d/a/float.tif", upright.astype(np.float32) / 255)
    save("d/b/turned.JPG", np.rot90(upright), exif=turned, quality=100)
    save("d/b/cmyk.jpeg", Image.fromarray(upright).convert("CMYK"), quality=100)
    save("d/b/wide.webp", wide, lossless=True)
    save("d/b/really a png.jpg", upright, format="PNG")
    found = read_dataset("d")
    assert found.images.shape == (9, 16, 16, 1)
    for image in found.images[..., 0].astype(int):
        assert np.abs(image - upright)[np.ix_([2, 13], [2, 13])].max() <= 2


def test_unreadable_files_are_listed(capsys):
    folders()
    Path("d/cat/cut.png").write_bytes(Path("d", FILES[0]).read_bytes()[:200])
    Path("d/dog/empty.jpg").touch()
    Path("d/dog/phone.HEIC").write_bytes(b"ftypheic")
    np.testing.assert_array_equal(read_dataset("d").labels, LABELS)
    listed = capsys.readouterr().err
    assert all(
        f"Unreadable: {n}" in listed for n in ("cat/cut.png", "dog/empty.jpg", "dog/phone.HEIC")
    )


def test_data_beyond_the_memory_limit_streams(monkeypatch):
    big = np.resize(IMAGES, (20_000, 32, 32, 3))
    np.savez("d.npz", images=big, labels=np.arange(len(big)) % 2)
    monkeypatch.setattr(large_arrays, "IN_MEMORY_BYTES", 2**10)
    tracemalloc.start()
    found, decoded = read_dataset("d.npz"), read_dataset(folders())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.3 * big.nbytes
    assert isinstance(decoded.images, np.memmap)
    if sys.platform == "linux":
        found.sha256()
        mapped = re.findall(
            r"\(deleted\)\n.*?^Rss: +(\d+)", Path("/proc/self/smaps").read_text(), re.S | re.M
        )
        assert 1024 * max(map(int, mapped)) < 0.1 * big.nbytes
    np.testing.assert_array_equal(found.images, big)


def test_the_configs_names_decide_the_order():
    with open_data(folders(), ["Émeu", "bird", "CAT", "dog"]) as source:
        assert source.read("train", 32, 3).labels.tolist() == [2, 2, 3, 3, 0, 0]
    with (
        open_data("d", ["cat", "dogs", "émeu"]) as source,
        pytest.raises(InputError, match="'dogs'"),
    ):
        source.read("train", 32, 3)
    assert match_labels({"0_T-shirt_top", "1_Bag"}, ["T-shirt/top", "Bag"], "")["1_Bag"] == 1


@given(st.sets(st.integers(0, 500), min_size=1))
def test_numbered_folders_are_in_the_order_of_their_numbers(numbers):
    assert sort_class_names(set(map(str, numbers))) == tuple(map(str, sorted(numbers)))


def zipped(name, content=b""):
    with zipfile.ZipFile("d.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return "d.zip"


def tarred(name, **fields):
    item = tarfile.TarInfo(name)
    for key, value in fields.items():
        setattr(item, key, value)
    Path("d.tar").write_bytes(item.tobuf() + bytes(1024))
    return "d.tar"


def zip_bomb():
    content = bytearray(Path(zipped("a/0.png", b"x")).read_bytes())
    struct.pack_into("<I", content, content.index(b"PK\x01\x02") + 24, 2**32 - 2)
    return written("d.zip", content)


def pixel_bomb(side):
    content = bytearray(Path(folders(), FILES[0]).read_bytes())
    struct.pack_into(">2I", content, 16, side, side)
    struct.pack_into(">I", content, 29, zlib.crc32(content[12:29]))
    written("d/cat/huge.png", content)
    return "d"


def npz_bomb():
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "|u1", "fortran_order": False, "shape": (10**6, 999, 999)}
    )
    with zipfile.ZipFile("d.npz", "w") as archive:
        archive.writestr("images.npy", header.getvalue())
        archive.writestr("labels.npy", b"")
    return "d.npz"


def splits_alone():
    for split in ("train", "test"):
        save(f"d/{split}/0.png", IMAGES[0])
    return "d"


def written(name, content):
    Path(name).write_bytes(content)
    return name


BAD = {
    "escapes": [
        lambda: zipped("a/../../x.png"),
        lambda: zipped("..\\x.png"),
        lambda: tarred("/a/x.png"),
        lambda: tarred("a/x.png", type=tarfile.SYMTYPE, linkname="../../x"),
    ],
    "would unpack to": [zip_bomb, npz_bomb, lambda: tarred("a/x.png", size=2**32)],
    "120,000,000 pixels": [lambda: pixel_bomb(12_000), lambda: pixel_bomb(10**6)],
    "truncated": [lambda: written("d.zip", Path(nvidia()).read_bytes()[:999])],
    "cannot be read": [lambda: written("d.tgz", Path(cifar()).read_bytes()[:9999])],
    "does not exist": [lambda: "nothing"],
    "no labelled images": [lambda: zipped("a.txt")],
    "not in class folders": [lambda: f"{folders()}/cat", splits_alone],
    "no labels in its dataset.json": [lambda: zipped("dataset.json", '{"labels": null}')],
    "not in NVIDIA's format": [lambda: zipped("dataset.json", "[" * 10**5)],
    "Python version": [lambda: zipped("cifar-10-batches-py/data_batch_1")],
    "not a CIFAR batch": [lambda: zipped("data_batch_1.bin", b"x")],
    "Python objects": [lambda: npz(images=np.array([None]), labels=[0])],
    "holds the arrays a, b": [lambda: npz(a=IMAGES, b=LABELS)],
    "Undo any normalisation": [lambda: npz(images=IMAGES / 50 - 2, labels=LABELS)],
    "one whole number": [
        lambda: npz(images=IMAGES, labels=LABELS / 2),
        lambda: npz(images=IMAGES, labels=[0]),
    ],
    "no column called 'label'": [lambda: table("path,notes")],
    "row 3: cat/1.png is 'b' here": [lambda: table("path,label\ncat/1.png,a\ncat/1.png,b")],
    "Only 0 of 6": [lambda: table(row="gone/{0}x,{1}")],
}


@pytest.mark.parametrize(("cause", "make"), [(c, m) for c, makers in BAD.items() for m in makers])
def test_bad_data_is_refused_with_its_cause(refused, cause, make):
    assert cause in refused("train", "generator", "--data", make(), "--out", "out")
    assert not Path("out").exists()


def test_a_link_in_a_tar_may_come_before_its_target():
    Image.new("L", (4, 4), 7).save("image.png")
    link = tarfile.TarInfo("a/0.png")
    link.type, link.linkname = tarfile.SYMTYPE, "../b/0.png"
    with tarfile.open("linked.tar", "w") as archive:
        archive.addfile(link)
        archive.add("image.png", "b/0.png")
    assert read_dataset("linked.tar").images.mean(axis=(1, 2, 3)).tolist() == [7, 7]
