"""The history of a run."""

import pytest

from dalab.runs.run_directory import RunDirectory


def test_history_has_one_json_object_on_each_line(tmp_path):
    run = RunDirectory(tmp_path)
    run.append_history(1, {"loss": 2.0})
    run.append_history(2, {"loss": 1.0})
    assert run.history_path.read_text() == '{"step": 1, "loss": 2.0}\n{"step": 2, "loss": 1.0}\n'


@pytest.mark.parametrize(("content", "expected_steps"), [('\n{"step": 1}', [1, 2]), ('{"step": 1, "lo', [2])])
def test_history_continues_after_an_unterminated_line(content, expected_steps, tmp_path):
    run = RunDirectory(tmp_path)
    run.history_path.write_text(content)
    run.append_history(2, {"loss": 1.0})
    assert [line["step"] for line in run.read_history()] == expected_steps
