"""Earlier selections inside the source of `select`."""

from dalab.labeling.candidate_frames import list_nested_selections


def test_selection_is_excluded_unless_it_is_the_source(tmp_path):
    out = tmp_path / "rounds/first"
    (out / "images").mkdir(parents=True)
    (out / "selected.txt").touch()
    assert list_nested_selections(tmp_path) == [out / "images"]
    assert list_nested_selections(out) == list_nested_selections(out / "images") == []
