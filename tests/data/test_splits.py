import shutil

import numpy as np
import pytest
from PIL import Image

from viewlearn.data import check_dataset, load_dataset
from viewlearn.data.splits import assign_splits, find_kin
from viewlearn.errors import InputError


def split(hashes, targets, groups=None, given=None, seed=0):
    blanks = [""] * len(hashes)
    kin = find_kin(np.array(hashes, np.uint64), blanks if groups is None else list(groups))
    return assign_splits(blanks if given is None else list(given), np.array(targets, float), kin, seed)


@pytest.mark.parametrize("seed", range(40))
def test_nothing_leaks_and_the_order_of_rows_does_not_matter(seed):
    rng = np.random.default_rng(seed)
    count = rng.integers(1, 200)
    hashes = rng.integers(0, 4 * count, count)
    targets = np.where(rng.random(count) < 0.2, np.nan, hashes % rng.choice([2, 7, 1000]))
    groups = np.where(rng.random(count) < 0.5, rng.integers(0, count, count).astype(str), "")
    given = rng.choice([[""], ["train"] * 5 + ["test"], ["train"] * 5 + ["val", "test"]][seed % 3], count)
    splits = split(hashes, targets, groups, given)
    kept = splits != "excluded"
    for link, linked in ((hashes, kept), (groups, kept & (groups != ""))):
        assert len(set(zip(link[linked], splits[linked], strict=True))) == len(set(link[linked]))
    assert (splits[given == "test"] == "test").all()
    order = rng.permutation(count)
    assert (split(hashes[order], targets[order], groups[order], given[order]) == splits[order]).all()


def test_drawn_splits_are_stratified_and_seeded():
    targets = np.repeat([0, 1, 2, 3], [3000, 900, 100, 1])
    splits = split(range(len(targets)), targets)
    for name in ("val", "test"):
        assert np.abs(np.bincount(targets[splits == name]) - [300, 90, 10]).max() <= 2
    assert splits[-1] == "train"
    assert (splits != split(range(len(targets)), targets, seed=1)).any()


def test_few_continuous_labels_give_validation_a_fifth_across_the_range():
    splits = split(range(100), range(100))
    assert [np.sum(splits == name) for name in ("train", "val", "test")] == [70, 20, 10]
    assert set(np.flatnonzero(splits == "val") // 20) == {0, 1, 2, 3, 4}


def test_val_is_carved_out_of_train():
    splits = split(range(3100), np.arange(3100) % 5, given=["train"] * 3000 + ["test"] * 100)
    assert [np.sum(splits == name) for name in ("train", "val", "test")] == [2700, 300, 100]


def test_leaks_in_a_table_are_excluded_and_named(tmp_path, table, save):
    shutil.copy(tmp_path / "a.png", tmp_path / "copy.png")
    rows = "a,1,test,p\ncopy,1,val,q\nb,2,val,r\nc,3,train,R\nd,,,r\ne,4,train,s\nf,,,s\n"
    findings = check_dataset(table("path,y,split,Patient ID\n" + rows), size=8)
    data = findings.dataset
    assert data.splits.tolist() == ["test", "excluded", "val", "excluded", "excluded", "train", "train"]
    assert (data.rows("train").tolist(), data.rows("train", labeled=True).tolist()) == ([5, 6], [5])
    assert len(findings.leaks) == 3
    assert "(copy) is identical to the test image" in findings.leaks[0]


def test_a_group_that_spans_the_splits_is_refused_and_can_be_turned_off(table):
    path = table("path,y,split,group\na.png,1,train,x\nb.png,2,val,x\n")
    with pytest.raises(InputError, match="another --group"):
        load_dataset(path, size=8)
    assert load_dataset(path, size=8, group="none").splits.tolist() == ["train", "val"]


def test_the_unlabeled_folder_neither_moves_the_splits_nor_leaks(tmp_path, save):
    for index in range(20):
        save(f"data/{index % 2}/{index}.png")
    alone = load_dataset(tmp_path / "data", size=8)
    for index, pixels in enumerate(alone.pixels):
        save(f"more/copy{index}.bmp", np.array(pixels))
    save("more/new.png")
    findings = check_dataset(tmp_path / "data", size=4, unlabeled=tmp_path / "more")
    assert findings.dataset.splits.tolist() == [*alone.splits, *["excluded"] * 20, "train"]
    assert len(findings.leaks) == len(alone.rows("val")) + len(alone.rows("test")) == 6


def test_an_unlabeled_table_keeps_held_out_groups_out(table):
    labeled = table("path,y,split,patient\na.png,1,train,p\nb.png,2,val,q\n")
    more = table("path,patient,split\nc.png,p,\nd.png,q,\ne.png,r,test\n", "more.csv")
    assert load_dataset(labeled, size=8, unlabeled=more).splits[2:].tolist() == ["train", *["excluded"] * 2]


def test_the_fingerprint_follows_images_targets_and_splits(table):
    text = "path,y,split\na.png,1,train\nb.png,2,val\nc.png,3,train\n"
    texts = text, text.replace("c.png", "d.png"), text.replace("3", "4"), text.replace("3,train", "3,test")
    prints = [load_dataset(table(text), size=8).fingerprint for text in texts]
    assert len(set(prints)) == 4
    assert load_dataset(table(text), size=4).fingerprint == prints[0]


def test_resized_and_recompressed_copies_of_held_out_images_are_left_out(tmp_path, save, table):
    random = np.random.default_rng(0)
    for name in "abcd":
        photo = Image.fromarray(random.integers(0, 256, (5, 5, 3), np.uint8)).resize((1000, 1000))
        save(f"{name}.png", photo.resize((64, 64)))
        save(f"photos/{name}.jpg", photo, quality=60)
    path = table("path,y,split\na.png,1,train\nb.png,2,train\nc.png,1,val\nd.png,2,test\n")
    findings = check_dataset(path, size=32, unlabeled=tmp_path / "photos")
    assert findings.dataset.splits[4:].tolist() == ["train", "train", "excluded", "excluded"]
    assert "looks like a copy of the val image" in findings.leaks[0]


@pytest.mark.parametrize("count, own_labels", [(40, False), (3, True)])
def test_images_that_are_merely_alike_are_kept(count, own_labels, save, table):
    """A fixed camera makes a crowd of them, and elsewhere their labels tell them apart."""
    random = np.random.default_rng(0)
    scene, lines = random.integers(0, 240, (16, 16, 3), np.uint8), ["path,y,split"]
    for number in range(count):
        save(f"{number}.png", scene + random.integers(0, 4, scene.shape, np.uint8))
        lines.append(f"{number}.png,{number if own_labels else number % 2},{'train' if number else 'val'}")
    assert "excluded" not in load_dataset(table("\n".join(lines)), size=16).splits
