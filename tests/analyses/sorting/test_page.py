import pytest
from browser import opened

from grokscope.results import percent


def test_the_first_screen_names_the_task_the_mechanism_and_the_evidence(sorter):
    page, head = (sorter.path / "report.html").read_text("utf-8"), sorter.analysis.heads[0]
    said = [
        "How a neural network manages to sort",  # too few lists are unseen to say "learned"
        "4 different numbers from 0 to 9",
        f"gets {percent(head.ordering_score)} of a head",
        "It copies what it looks at",
        "Take the head away, and it sorts far fewer lists",
        "given that the earlier outputs were right",
    ]
    assert sorted(said, key=page.index) == said
    bars = sorter.figures["ablation"].data.set_index("name")["value"]
    assert bars["Its output replaced by its mean"] == head.interventions.ablated


@pytest.mark.slow
def test_the_worked_example_follows_a_mistake_and_marks_a_list_outside_the_task(sorter, tmp_path):
    page = sorter.write_report(tmp_path, lists=[[5, 5, 1, 8]])
    with opened(page) as page:
        assert "it was not trained on repeated values" in page.inner_text("#example-verdict")
        page.evaluate("""() => {
            const skipping = {given: [1, 2, 3], written: ["2", "3", "3"], outside: ""};
            skipping.attention = [Array(3).fill([0.1, 0.2, 0.3])];
            document.getElementById("example-list").replaceChildren();
            showExample({heads: ["head 0.0"], lists: [skipping]});
        }""")
        assert page.locator(".due").all_inner_texts() == ["10%", "30%"]


@pytest.mark.slow
def test_the_worked_example_shows_the_models_attention_and_answer(sorter):
    with opened(sorter.path / "report.html") as page:
        page.click("#example-next")
        given = [*map(int, page.locator("#example-steps thead th").all_inner_texts()[1:-2])]
        assert given == sorter.circuit.examples(2)[1]
        written = page.locator("#example-steps tbody th:last-child").all_inner_texts()
        assert [int(text.split(",")[0]) for text in written] == sorter.circuit.sort(given)
        pattern = sorter.circuit.attention(given).to_numpy()[-4:, 1:5]
        shown = [int(text.strip("<>%")) / 100 for text in page.locator(".due").all_inner_texts()]
        due = [pattern[step, given.index(value)] for step, value in enumerate(sorted(given))]
        assert shown == pytest.approx(due, abs=0.011)
