from functools import partial

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

import viewlearn
from viewlearn import InputError
from viewlearn.models.config import ColorConfig, EncoderConfig
from viewlearn.models.encoders import build_encoder
from viewlearn.models.neighbors import nearest


@pytest.mark.parametrize("architecture", ["small", "resnet10t", "mobilenetv3_small_050", "test_vit"])
@pytest.mark.parametrize("color", [None, ColorConfig(space="ydbdr", flow="vp")])
def test_every_encoder_gives_features_of_its_stated_widths(architecture, color):
    encoder = build_encoder(EncoderConfig(architecture=architecture, width=4, image_size=32, color=color)).eval()
    images = torch.rand(2, 3, 32, 32)
    assert encoder(images).shape == (2, encoder.width)
    assert tuple(view.shape[1] for view in encoder.pair(images, images)) == encoder.view_widths


def test_paths_images_and_arrays_give_the_same_predictions(tuned, table):
    paths = sorted((table.parent / "images").iterdir())[:5]
    images = [Image.open(path) for path in paths]
    expected = tuned.model.predict(paths).drop(columns="path")
    for given in (images, np.stack(images)):
        pd.testing.assert_frame_equal(tuned.model.predict(given).drop(columns="path"), expected)


def test_an_image_alone_is_predicted_as_in_a_batch(tuned, discs):
    together = tuned.model.predict(discs[0])["prediction"]
    alone = [tuned.model.predict(picture)["prediction"][0] for picture in discs[0][:10]]
    assert np.abs(together[:10] - alone).max() <= 0.001 * np.ptp(discs[1])


def test_a_mirrored_model_answers_the_same_for_a_mirror_image(tuned, discs):
    features = tuned.model.embed([discs[0][0], discs[0][0][:, ::-1]])
    np.testing.assert_allclose(*features, atol=1e-4)


def test_images_unlike_the_training_images_are_flagged(tuned, discs):
    inverted = [255 - picture for picture in discs[0][:20]]
    assert tuned.model.predict(inverted)["unfamiliar"].mean() >= 0.8
    assert tuned.model.predict(discs[0][4::5])["unfamiliar"].mean() <= 0.1


def test_an_encoder_embeds_but_does_not_predict(pretrained, discs):
    assert pretrained.model.embed(discs[0][:3]).shape == (3, 64)
    with pytest.raises(InputError, match="no head"):
        viewlearn.load(pretrained.path).predict(discs[0][:3])


def test_asking_for_more_neighbors_than_there_are_gives_all():
    distances, indices = nearest(np.array([[0.0], [3.0]]), np.array([[2.0]]), 5)
    assert indices.tolist() == [[1, 0]] and distances.tolist() == [[1, 2]]


def test_many_batches_keep_their_order_and_their_unreadable_rows(tuned, discs, monkeypatch, request):
    monkeypatch.setattr("viewlearn.models.model.ROWS_AT_ONCE", 500)
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(2)  # `make test` gives each process one, and batches would not overtake each other.
    images = discs[0] * 10
    images[1234] = "no such file.png"
    found = tuned.model.predict(images)["prediction"].astype(float).to_numpy().reshape(10, 200)
    assert np.flatnonzero(np.isnan(found)).tolist() == [1234] and np.nanmax(np.abs(found - found[0])) < 0.01
    assert torch.get_num_threads() == 2
