"""Runs cells in a real Jupyter kernel."""

import json

RUNNER = """
import json, sys, nbclient, nbformat
cells = [nbformat.v4.new_code_cell(code) for code in json.load(sys.stdin)]
notebook = nbformat.v4.new_notebook(cells=cells)
nbclient.NotebookClient(notebook, allow_errors=True, timeout=100).execute()
text = lambda out: out.get("data", out).get("text/plain", out.get("text", out.get("evalue")))
json.dump(["".join(map(text, cell.outputs)) for cell in notebook.cells], sys.stdout)
"""


def run_cells(product, python, cells, **variables):
    """The text under each cell."""
    variables |= {"IPYTHONDIR": product.scratch, "JUPYTER_RUNTIME_DIR": product.scratch}
    # ipykernel would leave the descriptors alone, as it does not for users.
    words = ["env", "-u", "PYTEST_CURRENT_TEST", python, "-c", RUNNER]
    outcome = product.native(*words, input=json.dumps(cells), env=variables)
    assert outcome.status == 0, outcome.stderr
    return json.loads(outcome.stdout)
