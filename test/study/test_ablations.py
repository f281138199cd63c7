from attennkf_ros.study import tables
from attennkf_ros.study.ablations import STUDY, WithoutSoftGround
from attennkf_ros.training.pipeline import Recipe


def test_every_model_of_the_study_has_a_row_in_the_table():
    assert set(tables.STUDY) == {*STUDY, "plane"}


def test_no_soft_leaves_out_soft_ground_and_nothing_else(tmp_path):
    for whole, kept in zip(Recipe(tmp_path).splits(), WithoutSoftGround(tmp_path).splits(), strict=True):
        assert {episode.terrain for episode in set(whole) - set(kept)} == {"soft", "mixed"}
        assert not {episode.terrain for episode in kept} & {"soft", "mixed"}
