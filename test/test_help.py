import re
from pathlib import Path

from attennkf_ros.cli.main import make_parser


def test_the_help_and_the_manual_list_the_same_commands_in_the_same_groups():
    manual = (Path(__file__).parents[1] / "docs" / "commands.md").read_text()
    listed, documented = (
        [set(re.findall(pattern, part, re.MULTILINE)) for part in text.split("For research")]
        for pattern, text in ((r"^  ([a-z]+) ", make_parser().description), (r"^\| `([a-z]+)", manual))
    )
    assert listed[1] == documented[1] and "tune" in listed[1]
    assert listed[0] == documented[0] - {"train"}  # fine-tuning is for owners too
