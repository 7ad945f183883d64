import time

from grokscope.cli import waiting
from grokscope.progress import listening, stage, track


def test_a_listener_is_told_the_innermost_stage():
    heard = []
    with listening(heard.append), stage("Outer"):
        shares = [heard[-1].share for _ in track("abcd", "Inner")]
    assert [one and one.title for one in heard] == ["Outer", "Inner", "Outer", None]
    assert shares == [0, 0.25, 0.5, 0.75]


def test_only_a_long_wait_on_the_command_line_is_shown(capsys, monkeypatch):
    monkeypatch.setattr(waiting, "_TICK", 0.001)
    monkeypatch.setattr(waiting, "_PATIENCE", 1000)
    with waiting.showing_waits(), stage("Brief"):
        time.sleep(0.02)
    monkeypatch.setattr(waiting, "_PATIENCE", 0)
    with stage("In the library"):
        time.sleep(0.02)
    assert capsys.readouterr() == ("", "")

    shown = ""
    with waiting.showing_waits(), stage("Pruning paths"):
        for _ in range(6000):
            if shown := capsys.readouterr().err:
                break
            time.sleep(0.01)
    assert shown.startswith("Pruning paths (")
