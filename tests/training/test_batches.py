import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from viewlearn import InputError
from viewlearn.training.batches import BatchSampler, Store


@settings(max_examples=40, derandomize=True, deadline=None)
@given(count=st.integers(2, 60), batch_size=st.integers(2, 70), seed=st.integers(0, 9))
def test_an_epoch_holds_every_row_in_full_batches_that_follow_from_the_step(count, batch_size, seed):
    store, rows = Store(np.arange(2 * count, dtype="u1")), 2 * np.arange(count)
    sampler = BatchSampler(store, rows, batch_size, seed)
    batches = [sampler(step) for step in range(sampler.steps_per_epoch, 2 * sampler.steps_per_epoch)]
    assert all(pixels.tolist() == chosen.tolist() for pixels, chosen in batches)
    assert {len(set(chosen)) for _, chosen in batches} == {min(count, batch_size)}
    assert set(np.concatenate([chosen for _, chosen in batches])) == set(rows)
    assert BatchSampler(store, rows, batch_size, seed)(sampler.steps_per_epoch)[1].tolist() == batches[0][1].tolist()


def test_one_image_is_refused():
    with pytest.raises(InputError, match="1 training images"):
        BatchSampler(Store(np.zeros(1, "u1")), np.arange(1), 8, 0)
