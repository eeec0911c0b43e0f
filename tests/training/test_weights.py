import numpy as np
import pytest

from tripmark_training.weights import noise, quantized, weakest_channels


def test_noise_touches_only_its_share():
    drawn = noise((200, 200), 0.0033, np.random.default_rng(0), share=0.1)
    assert np.mean(drawn != 0) == pytest.approx(0.1, abs=0.01)
    assert drawn[drawn != 0].std() == pytest.approx(0.0033, rel=0.05)


def test_quantizing_keeps_the_range_and_takes_the_nearest_step():
    assert quantized(np.array([-1, -0.4, 0.6, 2]), 2).tolist() == [-1, 0, 1, 2]
    assert quantized(np.full(2, 0.5), 8).tolist() == [0.5, 0.5]


def test_pruning_ranks_all_layers_together_and_passes_over_dead_channels():
    kernels = [np.array([[0, 0], [3, -3], [1, -1]]), np.array([[-4], [1]])]
    assert [mask.tolist() for mask in weakest_channels(kernels, 0.5)] == [[0, 0, 1], [0, 1]]
    assert sum(mask.sum() for mask in weakest_channels(kernels, 0.001)) == 1
