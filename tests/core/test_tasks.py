from skcellmix._core import _tasks


def inner_loop(n):
    return sum(_tasks.progress(range(n), "Inner"))


def test_only_slow_outer_work_shows_a_bar(capsys, monkeypatch):
    def run():
        return list(_tasks.run_tasks(inner_loop, [(3,), (4,)], 2, label="Outer", n_jobs=1))

    assert run() == [3, 6]
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(_tasks, "QUIET_SECONDS", 0)
    run()
    shown = capsys.readouterr().err
    assert "Outer" in shown
    assert "Inner" not in shown
