"""Prepares the files for examples-c/classify.c and runs it. `make demo` calls this."""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from downloads import CAT, CONFIG, WEIGHTS, ChecksumError, UnavailableError


def main() -> None:
    """Classifies a photo, or runs the built-in example if the files cannot be had."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--command", type=Path, required=True, help="the tenon command")
    parser.add_argument("--examples", type=Path, required=True, help="the compiled examples")
    parser.add_argument("--image", default="", help="a photo to classify in place of the cat")
    arguments = parser.parse_args()
    image = Path(arguments.image).expanduser() if arguments.image else None
    try:
        with tempfile.TemporaryDirectory() as folder:
            files = prepare(arguments.command, image, Path(folder))
            subprocess.run([arguments.examples / "classify", *files], check=True)
    except UnavailableError as error:
        print(f"\n{error}\nRunning a built-in example instead of ResNet-50:\n", flush=True)
        subprocess.run([arguments.examples / "stripes"], check=True)


def prepare(command: Path, image: Path | None, folder: Path) -> list[Path]:
    """Returns the weights, the labels and the photo's array."""
    labels, array = folder / "labels.txt", folder / "photo.npy"
    # What fails soonest comes first: the user's own photo, and then the smallest download.
    if image:
        convert(command, image, array)
    names = json.loads(CONFIG.get().read_bytes())["id2label"]
    labels.write_text("".join(f"{names[str(index)]}\n" for index in range(len(names))), "utf-8")
    if not image:
        image = CAT.get()
        convert(command, image, array)
    weights = WEIGHTS.get()
    print(f"\nResNet-50, run from C, on {str(image)!r}:\n", flush=True)
    return [weights, labels, array]


def convert(command: Path, image: Path, array: Path) -> None:
    """Prepares a photo as the model's own preprocessor does."""
    options = ["--filter=bicubic", f"--output={array}"]
    subprocess.run([command, "image", *options, "--", image], check=True)


if __name__ == "__main__":
    try:
        main()
    except subprocess.CalledProcessError as error:
        sys.exit(f"demo: {Path(error.cmd[0]).name} failed with status {error.returncode}")
    except (ChecksumError, OSError, ValueError) as error:
        sys.exit(f"demo: {error}")
    except KeyboardInterrupt:
        sys.exit("demo: interrupted")
