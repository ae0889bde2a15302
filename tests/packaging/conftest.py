import shutil
import sys

import pytest
from support.commands import run
from support.product import ROOT


@pytest.fixture
def standin(product):
    product.variables["LD_LIBRARY_PATH"] = product.build / "tests/standin"
    return product.build / "tests/standin"


@pytest.fixture(scope="session")
def environment(tmp_path_factory):
    """A clean environment, with a wheel that was built from a git URL."""
    folder = tmp_path_factory.mktemp("wheel")
    source = folder / "source"
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, source / name)
    run("git", "init", source)
    run("git", "add", ".", cwd=source)
    run(
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.org",
        "commit",
        "-m",
        "x",
        cwd=source,
    )
    run(sys.executable, "-m", "venv", folder / "venv")
    pip = folder / "venv/bin/pip"
    run(pip, "wheel", "--no-deps", "-w", folder, f"git+{source.as_uri()}")
    shutil.rmtree(source)
    run(
        pip,
        "install",
        *folder.glob("launchtrace-*.whl"),
        "pytest",
        "pytest-xdist",
        "pytest-rerunfailures",
        "ipykernel",
        "nbclient",
    )
    return folder / "venv"
