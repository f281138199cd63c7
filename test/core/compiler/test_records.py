"""Records as Python sees them."""

import pickle

import numba
import pytest

from attennkf_ros.config import Config
from attennkf_ros.core.compiler.records import blank, first_of
from attennkf_ros.core.filter.motion import Motion
from attennkf_ros.core.state import State
from attennkf_ros.estimator import new_states


def test_nested_fields_are_views_of_the_array():
    states = new_states(Config())
    state = first_of(states, State)
    state.contact.feet[3].force_range.loaded_counts = 2.5
    state.errors.aided = state.errors.own
    state.errors.aided.x[1] = 4
    assert states["contact"]["feet"]["force_range"]["loaded_counts"][0, 3] == 2.5
    assert (states["errors"]["aided"]["x"][0, 1], states["errors"]["own"]["x"][0, 1]) == (4, 0)


def test_a_misspelt_field_cannot_be_set():
    with pytest.raises(AttributeError):
        blank(Motion).marc = 1


def test_a_record_can_be_pickled_and_passed_to_compiled_code():
    motion = blank(Motion)
    motion.ride.still_s = 3.0
    copy = pickle.loads(pickle.dumps(motion))
    copy.ride.still_s += 1
    assert (motion.ride.still_s, numba.njit(lambda record: record.ride.still_s)(copy)) == (3.0, 4.0)
