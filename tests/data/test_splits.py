import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from viewlearn.data import check_dataset, load_dataset, write_splits
from viewlearn.data.groups import find_groups
from viewlearn.data.splits import assign_splits
from viewlearn.errors import InputError


def split(hashes, targets, groups=None, given=None, seed=0):
    blanks = [""] * len(hashes)
    joined = find_groups(np.array(hashes, np.uint64), blanks if groups is None else list(groups))
    return assign_splits(blanks if given is None else list(given), ~np.isnan(np.array(targets, float)), joined, seed)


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


def test_drawn_splits_have_their_shares_and_are_seeded():
    targets = np.arange(4000) % 4
    splits = split(range(4000), targets)
    assert [np.mean(splits == name) for name in ("val", "test")] == pytest.approx([0.15, 0.1], abs=0.02)
    assert (splits != split(range(4000), targets, seed=1)).any()


def test_val_is_carved_out_of_train():
    splits = split(range(3100), np.arange(3100) % 5, given=["train"] * 3000 + ["test"] * 100)
    assert np.flatnonzero(splits == "test").tolist() == list(range(3000, 3100))
    assert np.mean(splits[:3000] == "val") == pytest.approx(0.15, abs=0.02)


@pytest.mark.parametrize("grouped", [False, True])
def test_adding_or_correcting_labels_moves_no_image(grouped):
    rng = np.random.default_rng(0)
    hashes, targets = rng.integers(0, 2**63, 3000), rng.integers(0, 5, 3000)
    groups = (np.arange(3000) % 700).astype(str) if grouped else np.full(3000, "")
    everything = split(hashes, rng.permutation(targets), groups)
    for count in (100, 101, 1000, 2999):
        assert (split(hashes[:count], targets[:count], groups[:count]) == everything[:count]).all()


@pytest.mark.parametrize("seed", range(20))
def test_two_groups_are_enough_to_train(seed):
    assert "train" in split([1, 2], [0, 1], seed=seed)
    assert {"train", "val"} <= set(split(range(6), range(6), seed=seed))


def test_groups_join_patients_and_copies_whatever_the_order():
    hashes, names = np.array([5, 6, 7, 7, 8, 9], np.uint64), np.array(["17", "017.0", "17", "", "", "NA"])
    groups = find_groups(hashes, names, np.array([[3, 4]]))
    assert len(set(groups[:5])) == 1 and groups[5] != groups[0]
    assert (find_groups(hashes[::-1], names[::-1], np.array([[1, 2]])) == groups[::-1]).all()


def test_without_drawing_all_is_train_and_no_note_says_otherwise(table):
    path = table("path,y\n" + "".join(f"{name}.png,{index % 2}\n" for index, name in enumerate("abcdefgh")))
    data = load_dataset(path, size=(8, 8), draw_splits=False)
    assert set(data.splits) == {"train"}
    assert not any(word in note for note in data.notes[1:] for word in ("drawn", "val", "test", "roup"))
    assert not any("Groups" in note for note in load_dataset(path, size=(8, 8)).notes)


def test_the_table_of_splits(tmp_path, table, save):
    save("more/x.png")
    path = table("path,y,split,patient\na.png,1,train,P1\nb.png,2,val,P2\nc.png,,,P1\nd.png,,,p2\ne.png,3,test,\n")
    data = load_dataset(path, size=(8, 8), unlabeled=tmp_path / "more")
    write_splits(data, tmp_path / "splits.csv")
    assert pd.read_csv(tmp_path / "splits.csv").to_dict("list") == {
        "path": ["a.png", "b.png", "c.png", "d.png", "e.png", "more/x.png"],
        "split": ["train", "val", "unlabeled", "excluded", "test", "unlabeled"],
        "group": ["P1", "P2", "P1", "P2", "e.png", "more/x.png"],
    }
    assert data.columns["patient"] == ["P1", "P2", "P1", "p2", "", ""]
    assert data.files[-1] == str(tmp_path / "more/x.png")


@pytest.mark.parametrize(
    ("header", "words", "splits"),
    [
        ("set", "train eval test", "train val test"),
        ("whatever", "train dev Evaluation", "train val test"),
        ("subset", "train_set val_set hold-out", "train val test"),
    ],
)
def test_other_words_for_splits(table, header, words, splits):
    rows = "".join(f"{name}.png,{ord(name)},{word}\n" for name, word in zip("abc", words.split(), strict=True))
    assert load_dataset(table(f"path,label,{header}\n{rows}"), size=(8, 8)).splits.tolist() == splits.split()


def test_an_unknown_word_among_splits_is_named(table):
    with pytest.raises(InputError, match=r"row 4.*'external'"):
        load_dataset(table("path,label,cohort\na.png,1,train\nb.png,2,test\nc.png,3,external\n"), size=(8, 8))


def test_one_picture_with_two_labels_trains_as_one_group(tmp_path, table):
    shutil.copy(tmp_path / "a.png", tmp_path / "b.png")
    data = load_dataset(table("path,y\na.png,1\nb.png,2\nc.png,3\n"), size=(8, 8))
    assert data.groups[0] == data.groups[1] != data.groups[2]
    assert any("(a.png)" in note and "(b.png)" in note for note in data.notes)


def test_leaks_in_a_table_are_excluded_and_named(tmp_path, table, save):
    shutil.copy(tmp_path / "a.png", tmp_path / "copy.png")
    rows = "a,1,test,p\ncopy,1,val,q\nb,2,val,r\nc,3,train,R\nd,,,r\ne,4,train,s\nf,,,s\n"
    findings = check_dataset(table("path,y,split,Patient ID\n" + rows), size=(8, 8))
    data = findings.dataset
    assert data.splits.tolist() == ["test", "excluded", "val", "excluded", "excluded", "train", "train"]
    assert (data.rows("train").tolist(), data.rows("train", labeled=True).tolist()) == ([5, 6], [5])
    assert len(findings.leaks) == 3
    assert "(copy) is identical to the test image" in findings.leaks[0]


def test_a_group_that_spans_the_splits_is_refused_and_can_be_turned_off(table):
    path = table("path,y,split,group\na.png,1,train,x\nb.png,2,val,x\n")
    with pytest.raises(InputError, match="another --group"):
        load_dataset(path, size=(8, 8))
    assert load_dataset(path, size=(8, 8), group="none").splits.tolist() == ["train", "val"]


def test_the_unlabeled_folder_neither_moves_the_splits_nor_leaks(tmp_path, save):
    for index in range(20):
        save(f"data/{index % 2}/{index}.png")
    alone = load_dataset(tmp_path / "data", size=(8, 8))
    for index, pixels in enumerate(alone.pixels):
        save(f"more/copy{index}.bmp", np.array(pixels))
    save("more/new.png")
    findings = check_dataset(tmp_path / "data", size=(4, 4), unlabeled=tmp_path / "more")
    assert findings.dataset.splits.tolist() == [*alone.splits, *["excluded"] * 20, "train"]
    assert len(findings.leaks) == len(alone.rows("val")) + len(alone.rows("test")) > 0


def test_an_unlabeled_table_keeps_held_out_groups_out(table):
    labeled = table("path,y,split,patient\na.png,1,train,p\nb.png,2,val,q\n")
    more = table("path,patient,split\nc.png,p,\nd.png,q,\ne.png,r,test\n", "more.csv")
    assert load_dataset(labeled, size=(8, 8), unlabeled=more).splits[2:].tolist() == ["train", *["excluded"] * 2]


def test_the_fingerprint_follows_images_targets_and_splits(table):
    text = "path,y,split\na.png,1,train\nb.png,2,val\nc.png,3,train\n"
    texts = text, text.replace("c.png", "d.png"), text.replace("3", "4"), text.replace("3,train", "3,test")
    prints = [load_dataset(table(text), size=(8, 8)).fingerprint for text in texts]
    assert len(set(prints)) == 4
    assert load_dataset(table(text), size=(4, 4)).fingerprint == prints[0]


def test_resized_and_recompressed_copies_of_held_out_images_are_left_out(tmp_path, save, table):
    random = np.random.default_rng(0)
    for name in "abcd":
        photo = Image.fromarray(random.integers(0, 256, (5, 5, 3), np.uint8)).resize((1000, 1000))
        save(f"{name}.png", photo.resize((64, 64)))
        save(f"photos/{name}.jpg", photo, quality=60)
    path = table("path,y,split\na.png,1,train\nb.png,2,train\nc.png,1,val\nd.png,2,test\n")
    findings = check_dataset(path, size=(32, 32), unlabeled=tmp_path / "photos")
    assert findings.dataset.splits[4:].tolist() == ["train", "train", "excluded", "excluded"]
    assert "looks like a copy of the val image" in findings.leaks[0]


def test_images_that_are_merely_alike_are_kept(save, table):
    """A fixed camera makes a crowd of them."""
    random = np.random.default_rng(0)
    scene, lines = random.integers(0, 240, (16, 16, 3), np.uint8), ["path,y,split"]
    for number in range(40):
        save(f"{number}.png", scene + random.integers(0, 4, scene.shape, np.uint8))
        lines.append(f"{number}.png,{number % 2},{'train' if number else 'val'}")
    assert "excluded" not in load_dataset(table("\n".join(lines)), size=(16, 16)).splits
