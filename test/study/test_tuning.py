import numpy as np

from attennkf_ros.study.tuning import search


def test_the_search_finds_a_minimum_within_its_bounds_and_repeats():
    def cost(point, generation):
        assert (np.abs(point) <= 2).all()
        return np.square(point - [1.0, -0.5, 5.0]).sum() + 100 * generation  # each generation has its own logs

    found, again = (search(cost, np.zeros(3), np.full(3, -2.0), np.full(3, 2.0), 20, "") for _ in range(2))
    np.testing.assert_allclose(found, [1.0, -0.5, 2.0], atol=0.1)
    np.testing.assert_array_equal(found, again)
