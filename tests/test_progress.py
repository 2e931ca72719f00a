from skcellmix import _progress


def inner_loop(n):
    return sum(_progress.progress(range(n), "Inner"))


def test_only_slow_outer_work_shows_a_bar(capsys, monkeypatch):
    def run():
        return list(_progress.run_tasks(inner_loop, [(3,), (4,)], 2, label="Outer", n_jobs=1))

    assert run() == [3, 6]
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(_progress, "QUIET_SECONDS", 0)
    run()
    shown = capsys.readouterr().err
    assert "Outer" in shown
    assert "Inner" not in shown
