"""Helpers for the tests of class files and split lists."""

import random

from dalab import InputError

FUZZ_TOKENS = [
    *["road", "car", "same", "name", "id", "r", "color", "image", "0", "1", "300", "-1", "7.png", "1 2 3"],
    *[
        "#0a0b0c",
        "#",
        ",",
        ",",
        ";",
        ":",
        "=",
        "\t",
        " ",
        " ",
        "\n",
        "\n",
        "\n",
        '"',
        "'",
        "(",
        ")",
        "[",
        "{",
    ],
]


def write_text_file(directory, content, name="list.txt"):
    path = directory / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def fuzz_text_reader(directory, read_file, run_count=500):
    """Assert that random text gives a non-empty result or an `InputError` that names the file."""
    generator = random.Random(0)
    outcomes = set()
    for _ in range(run_count):
        path = write_text_file(directory, "".join(generator.choices(FUZZ_TOKENS, k=generator.randint(1, 15))))
        try:
            outcomes.add(len(read_file(path)) > 0)
        except InputError as error:
            outcomes.add("error" if path.name in str(error) else str(error))
    assert outcomes == {True, "error"}
