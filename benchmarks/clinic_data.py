"""The photographs of three cameras, and altered copies of them, for `benchmarks.clinic`."""

import hashlib
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

PARAGUAY_GRADES = (0, 1, 2, 3, 3, 4, 4)
DAMAGE_KINDS = ("dark", "bright", "blurred", "shaken", "hazy", "hidden")


def list_photographs(deepdrid, idrid, paraguay):
    """Return `camera`, `path`, `grade`, `group` and `is_test` for each distinct photograph.

    Identical files with conflicting grades are left out. A hash of the group picks the half.
    """
    rows = []
    label_path = next(deepdrid.rglob("regular-fundus-training.csv"))
    for row in pd.read_csv(label_path).itertuples():
        path = label_path.parent / f"Images/{row.patient_id}/{row.image_id}.jpg"
        grade = np.nanmax([row.left_eye_DR_Level, row.right_eye_DR_Level])
        rows.append(("DeepDRiD", path, grade, f"d{row.patient_id}"))
    for part in ("Training", "Testing"):
        directory = next(idrid.rglob(f"*{part} Set"))
        labels = pd.read_csv(next(idrid.rglob(f"*{part} Labels.csv"))).iloc[:, :2].dropna()
        rows += [("IDRiD", directory / f"{name}.jpg", grade, "") for name, grade in labels.values]
    directories = sorted(path for path in paraguay.iterdir() if path.is_dir())
    for directory, grade in zip(directories, PARAGUAY_GRADES, strict=True):
        rows += [("Paraguay", path, grade, "") for path in sorted(directory.iterdir())]

    table = pd.DataFrame(rows, columns=["camera", "path", "grade", "group"])
    table = table.astype({"path": str, "grade": int})
    table["sha256"] = [hash_bytes(Path(path).read_bytes()) for path in table["path"]]
    table = table[table.groupby("sha256")["grade"].transform("nunique") == 1]
    table = table.drop_duplicates("sha256")
    table["group"] = table["group"].where(table["group"] != "", table["sha256"])
    table["is_test"] = [int(hash_bytes(group.encode()), 16) % 2 == 1 for group in table["group"]]
    return table


def hash_bytes(data):
    return hashlib.sha256(data).hexdigest()


def write_altered_copies(paths, directory, alter_pixels):
    """Write each photograph through `alter_pixels`, which takes BGR, and return the new paths."""
    directory.mkdir(parents=True, exist_ok=True)
    copies = [str(directory / f"{index}.jpg") for index in range(len(paths))]
    for path, copy in zip(paths, copies, strict=True):
        cv2.imwrite(copy, alter_pixels(cv2.imread(path)), [cv2.IMWRITE_JPEG_QUALITY, 92])
    return copies


def damage_photograph(pixels, kind, generator):
    """Apply one of `DAMAGE_KINDS`, at a random strength from slight to severe."""
    image = pixels.astype(np.float32)
    is_lit = (cv2.blur(pixels.max(axis=2), (5, 5)) > 14)[..., None]
    diameter = is_lit.any(axis=0).sum()
    strength = generator.random()
    if kind == "dark":
        image *= 0.4 - 0.32 * strength
    elif kind == "bright":
        image = image * (2 + 2 * strength) + 40 * strength * is_lit
    elif kind == "blurred":
        image = cv2.GaussianBlur(image, (0, 0), diameter * (0.004 + 0.012 * strength))
    elif kind == "shaken":
        length = round(diameter * (0.02 + 0.04 * strength))
        image = cv2.blur(image, (length, 1) if generator.random() < 0.5 else (1, length))
    elif kind == "hazy":
        image += (0.45 + 0.4 * strength) * (generator.uniform(150, 230) - image) * is_lit
    else:
        angle = generator.uniform(0, 2 * np.pi)
        rows, columns = np.indices(image.shape[:2])
        position = rows * np.sin(angle) + columns * np.cos(angle)
        image[position < np.quantile(position[is_lit[..., 0]], 0.3 + 0.35 * strength)] *= 0.06
    return (image + generator.normal(0, 1, image.shape) * is_lit).clip(0, 255).astype(np.uint8)
