from helpers import cli

from attennkf_ros.research.results import write_blocks


def test_only_marked_blocks_are_rewritten(tmp_path):
    page, marked = tmp_path / "page.md", "Before\n<!-- results:a -->\n{}\n<!-- /results:a -->\nAfter\n"
    page.write_text(marked.format("old"))
    write_blocks(page, {"a": "new \\1\n", "b": "of another page"})
    assert page.read_text() == marked.format("new \\1")


def test_without_the_recordings_nothing_is_written(tmp_path, capsys):
    assert cli("results", "--logs", tmp_path / "absent", "--project", tmp_path) is None
    assert "is absent" in capsys.readouterr().out and not list(tmp_path.iterdir())
