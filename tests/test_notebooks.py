import nbformat
import pytest
from helpers import ROOT
from nbclient import NotebookClient

NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
# The first code cell of each notebook sets its budget. One worker and no per-run figures keep this quick.
SMALL_BUDGET = """
STEPS, SEEDS = {steps}, [0]
import functools, interp.report.reports
interp.report.reports.MOST_DETAILED = 0
interp.run_study = functools.partial(interp.run_study, jobs=1)
"""


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_and_its_results_show_themselves(path, tmp_path):
    notebook = nbformat.read(path, as_version=4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs for cell in code)
    # The circuit of a half-trained model keeps nearly every part, and takes a minute to read.
    code[0].source += SMALL_BUDGET.format(steps=5 if "interp.circuit" in path.read_text() else 60)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": str(tmp_path)}}).execute()
    shown = [output.get("data", {}) for cell in code for output in cell.outputs]
    assert any("application/vnd.plotly.v1+json" in data for data in shown)
    assert not any("http" in data.get("text/html", "") for data in shown)
