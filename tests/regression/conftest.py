import json

import pytest

from tests.helpers import edgecap, json_lines


@pytest.fixture(scope="session")
def exported(made_once):
    """`exported(name)` gives a shipped model's INT8 bundle for both targets, and the export's report."""

    def get(name):
        def make(folder):
            options = ["--target", "tensorrt", "--no-build", "--no-text-encoder", "--json", "-o", folder / name]
            (report,) = json_lines(edgecap("export", "--int8", "--checkpoint", name, *options, timeout=900))
            (folder / "report.json").write_text(json.dumps(report))

        folder = made_once(f"shipped {name}", make)
        return folder / name, json.loads((folder / "report.json").read_text())

    return get
