"""Other people's packages, as far as `importlib.metadata` can tell."""


def declare(folder, name, entry_points=""):
    """It counts as installed once `folder` is on the path."""
    (info := folder / f"{name}-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
    (info / "entry_points.txt").write_text(entry_points)
