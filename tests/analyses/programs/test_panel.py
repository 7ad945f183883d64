"""The reader's input, run through the program and the network on the page."""

import numpy as np
import pytest
import torch

import grokscope as gs


def cells(page, line, name):
    """The text of a line's row, such as the network's."""
    return (
        page.locator("#try li")
        .nth(line)
        .evaluate(
            """(item, name) => {
            const [names, ...columns] = item.querySelectorAll(".strip > div");
            if (!names) return [...item.querySelectorAll(".pair div")]
                .filter(one => one.firstChild.textContent === name).map(one => one.lastChild.data);
            const row = [...names.children].findIndex(one => one.textContent === name);
            return columns.map(one => one.children[row].textContent);
        }""",
            name,
        )
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("group", "irreps"), [("C23", ["freq_2", "freq_5", "freq_9"]), ("S4", ["standard"])]
)
def test_a_typed_pair_goes_through_the_program_and_the_network(group, irreps, tmp_path):
    from browser import opened

    model, labels = gs.build_mlp(group, irreps), gs.group(group).labels
    study = gs.study(model, group=group, as_is=True)
    with opened(study.write_report(tmp_path), width=390) as page:
        first, second = page.locator("#try input").all()
        for a, b in (3, 20), (17, 9):
            first.fill(labels[a])
            second.fill(labels[b])
            answer = [labels[model(torch.tensor([a, b])).argmax()]]
            assert cells(page, -1, "network") == cells(page, -1, "program") == answer
        (best,) = cells(page, -2, f"the best 5 of {len(labels)}")
        assert best.splitlines()[0] == answer[0]
        scores = (cells(page, -2, row)[0].split() for row in ("program", "network, less its mean"))
        np.testing.assert_allclose(*(np.array(one, float) for one in scores), rtol=0.05, atol=0.1)
        steps = study.analysis.program.form.steps
        line = max(i for i, step in enumerate(steps) if step.place)
        computed = cells(page, line, "without whole turns") or cells(page, line, "program")
        held = cells(page, line, "network")
        numbers = (np.array(one[0].split(), float) for one in (computed, held))
        np.testing.assert_allclose(*numbers, atol=0.1)
        first.fill("<b>x")
        assert "“<b>x” is not one of" in page.locator("#try .remarks").inner_text()


@pytest.mark.slow
def test_a_typed_sequence_does_too_and_one_outside_the_task_is_marked(tmp_path):
    from browser import opened

    run = gs.train("running C3", length=6, d_model=16, out=tmp_path, quiet=True)
    with opened(run.write_report(), width=390) as page:
        page.locator("#try input").fill("1, 2 2 0 1")
        assert cells(page, -1, "network") == cells(page, -1, "program") == [*"10220"]
        assert cells(page, 0, "network") == cells(page, 0, "program")
        assert not page.locator("#try .remarks").is_visible()
        page.locator("#try input").fill("1 " * 7)
        assert "outside the task" in page.locator("#try .remarks").inner_text()
