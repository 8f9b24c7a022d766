"""Run the notebooks and store their outputs, with each figure as an image, so that they can be read on GitHub.

`make notebooks` runs this. Give it some notebooks' paths to refresh only those.
"""

import base64
import sys
import tempfile
from pathlib import Path

import nbformat
import plotly.graph_objects as go
from nbclient import NotebookClient
from nbformat import NotebookNode

from interp.report.saving import image

MOST_BYTES = 1_000_000
_PLOTLY = "application/vnd.plotly.v1+json"
_WIDGET = "application/vnd.jupyter.widget-view+json"


def refresh(path: Path) -> None:
    notebook = nbformat.read(path, as_version=4)
    with tempfile.TemporaryDirectory() as folder:  # No run that was trained earlier is reused.
        NotebookClient(notebook, record_timing=False, resources={"metadata": {"path": folder}}).execute()
    notebook.metadata.language_info = {"name": "python"}
    notebook.metadata.pop("widgets", None)
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [_static(output) for output in cell.outputs if not _is_a_progress_bar(output)]
    text = nbformat.writes(notebook) + "\n"
    if len(text.encode()) > MOST_BYTES:
        sys.exit(f"{path} would have {len(text.encode()):,} bytes, so it was left as it was. Show fewer figures in it.")
    path.write_text(text, encoding="utf-8")


def _is_a_progress_bar(output: NotebookNode) -> bool:
    return output.get("name") == "stderr" or _WIDGET in output.get("data", {})


def _static(output: NotebookNode) -> NotebookNode:
    if figure := output.get("data", {}).get(_PLOTLY):
        drawn = image(go.Figure(figure["data"], figure["layout"]), "png", scale=1)
        output.data = {"image/png": base64.b64encode(drawn).decode(), "text/plain": "A figure."}
    return output


if __name__ == "__main__":
    for each in map(Path, sys.argv[1:]) if sys.argv[1:] else sorted(Path(__file__).parent.glob("*.ipynb")):
        print(f"Running {each.name}")
        refresh(each)
