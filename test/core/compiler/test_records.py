"""Records as Python sees them."""

import pickle

import numba
import pytest

from attennkf_ros.config import Config
from attennkf_ros.core.compiler.records import blank, first_of
from attennkf_ros.core.outside.alignment import MapAlignment
from attennkf_ros.core.state import State
from attennkf_ros.estimator import new_states


def test_nested_fields_are_views_of_the_array():
    states = new_states(Config())
    state = first_of(states, State)
    state.outside.history.samples[3].totals.planted_s = 2.5
    state.outside.fused = state.outside.now
    state.outside.fused.x[1] = 4
    assert states["outside"]["history"]["samples"]["totals"]["planted_s"][0, 3] == 2.5
    assert (states["outside"]["fused"]["x"][0, 1], states["outside"]["now"]["x"][0, 1]) == (4, 0)


def test_a_misspelt_field_cannot_be_set():
    with pytest.raises(AttributeError):
        blank(MapAlignment).marc = 1


def test_a_record_can_be_pickled_and_passed_to_compiled_code():
    alignment = blank(MapAlignment)
    alignment.odom.t = 3.0
    copy = pickle.loads(pickle.dumps(alignment))
    copy.odom.t += 1
    assert (alignment.odom.t, numba.njit(lambda record: record.odom.t)(copy)) == (3.0, 4.0)
