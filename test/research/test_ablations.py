import numpy as np

from attennkf_ros.research import controller_tables
from attennkf_ros.research.ablation_names import ABLATIONS
from attennkf_ros.research.ablations import TRAINERS


def test_every_network_of_the_study_can_be_trained():
    assert TRAINERS.keys() == ABLATIONS.keys()


def test_a_difference_is_paired_by_training_seed():
    def scores(metres):
        return dict.fromkeys(("re_horizontal_m", "re_vel_m_s", "re_pos_m"), metres)

    usual = [name + end for name in ("raw", "plane", "odom") for end in ("", "_bare", "_ideal")]
    walk = dict.fromkeys([*usual, "sr_rolling", "linear_kf"], scores(0.1))
    for seed, metres in enumerate(np.array([0.1, 0.2, 0.3])):
        walk |= {f"attennc-{seed}": scores(metres), f"uniform-{seed}": scores(metres + 0.01)}
    table = controller_tables.sections({"cpg_trot ice": [walk], "cpg_trot flat": [walk]})["Ablations"]
    assert "| Uniform attention | 3 | 210.0 ± 100.0 | +10.0 ± 0.0 |" in table and "InNKF" not in table
