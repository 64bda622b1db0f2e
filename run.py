"""Run fairhold from a clone, with nothing installed but Python.

    python run.py train adult --out runs/first    any fairhold command
    python run.py test                            the tests; further arguments go to pytest
    python run.py check                           formatting, lint, types, imports and the docs
    python run.py lowest                          a short test on the oldest dependencies allowed

Whatever is needed is installed into .venv beside this file, once.
"""

import hashlib
import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
PEERS = ROOT / "benchmarks" / "requirements.txt"
LOWEST_TESTS = ("tests/test_dependencies.py", "tests/tables", "tests/schema")
CHECKS = (
    ["ruff", "format", "--check"],
    ["ruff", "check"],
    ["mypy"],
    ["lint-imports"],
    ["mkdocs", "build", "--strict", "--quiet"],
)


def install(*arguments: str) -> None:
    """Run pip, unless it has already run with these arguments and this project file."""
    request = repr(arguments).encode() + (ROOT / "pyproject.toml").read_bytes() + PEERS.read_bytes()
    stamp = VENV / f"installed-{hashlib.sha256(request).hexdigest()[:16]}"
    if stamp.exists():
        return
    print(f"Installing into {VENV}: {' '.join(arguments)}", file=sys.stderr)
    if not any(VENV.glob("installed-*")):
        venv.create(VENV, with_pip=True)
    subprocess.run([PYTHON, "-m", "pip", "install", "--quiet", *arguments], cwd=ROOT, check=True)
    stamp.touch()


def test_lowest() -> int:
    """Test in an environment of its own, with each dependency at its lower bound."""
    import tomllib

    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    bounds = [*project["dependencies"], *project["optional-dependencies"]["onnx"]]
    pins = [each.partition(",")[0].replace(">=", "==") for each in bounds]
    with tempfile.TemporaryDirectory() as folder:
        venv.create(folder, with_pip=True)
        python = Path(folder, PYTHON.relative_to(VENV))
        pip = [python, "-m", "pip", "install", "--quiet", "--no-compile"]
        subprocess.run(
            [*pip, *pins, "hypothesis", "pytest", "xlsxwriter", "."], cwd=ROOT, check=True
        )
        return subprocess.call([python, "-m", "pytest", "-q", *LOWEST_TESTS], cwd=ROOT)


def main(arguments: list[str]) -> int:
    match arguments:
        case ["test", *rest]:
            install("--editable", ".[test]")
            install("--no-deps", "--requirement", str(PEERS))
            pytest = [PYTHON, "-m", "pytest", "-n", "2", "--dist", "loadgroup"]
            return subprocess.call([*pytest, *rest], cwd=ROOT)
        case ["check"]:
            install("--editable", ".[test,lint,docs]")
            return max(subprocess.call([PYTHON.with_name(t), *a], cwd=ROOT) for t, *a in CHECKS)
        case ["lowest"]:
            return test_lowest()
        case _:
            install("--editable", ".")
            with subprocess.Popen([PYTHON, "-m", "fairhold", *arguments]) as command:
                try:
                    return command.wait()
                except KeyboardInterrupt:  # it has the signal too, and is saving a checkpoint
                    return command.wait()


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("fairhold needs Python 3.11 or later.")
    try:
        sys.exit(main(sys.argv[1:]))
    except subprocess.CalledProcessError:
        sys.exit("The installation failed: see pip's message above.")
