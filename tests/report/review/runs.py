"""Small cohorts for the run's report and the viewer."""

from lungfeat import chest_phantom, write_mask, write_scan

MARKUP = "a & b's &lt;i&gt; #1"
NOTE = '=1+1, "肺" <img src=x onerror="document.title=1"></script>'
FOLDER = "Placeholder_Name"  # scans often lie in folders that are named after patients
SHAPE = (24, 64, 64)


def write_cases(folder, ids, damaged=()):
    """A manifest of phantoms with their masks. A damaged mask lacks the top of the right lung."""
    rows = ["ID,Image,Mask"]
    for number, case_id in enumerate(ids):
        scan, mask = chest_phantom(SHAPE, 0.3 * number / len(ids), seed=number)
        if case_id in damaged:
            mask.labels[16:][mask.labels[16:] == 1] = 0
        write_scan(folder / FOLDER / f"ct{number}.nii.gz", scan)
        write_mask(folder / FOLDER / f"mask{number}.nii.gz", mask, scan)
        rows.append(f"{case_id},{FOLDER}/ct{number}.nii.gz,{FOLDER}/mask{number}.nii.gz")
    (folder / "manifest.csv").write_text("\n".join(rows) + "\n")
    return folder / "manifest.csv"
