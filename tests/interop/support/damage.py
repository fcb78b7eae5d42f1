from pathlib import Path


def flip(path: Path, position: int) -> None:
    """Inverts one byte of a file, in place."""
    with path.open("r+b") as file:
        file.seek(position)
        [byte] = file.read(1)
        file.seek(position)
        file.write(bytes([byte ^ 0xFF]))
