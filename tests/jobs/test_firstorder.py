"""First-order features in the units of their files."""

import numpy as np
import pyarrow.csv

from tests.medical import ras, save_dicom, save_nifti
from tests.textures import gputex, save


def extracted(tmp_path, *args):
    gputex("extract", *args, "--features", "firstorder", "-o", tmp_path / "t.csv")
    return pyarrow.csv.read_csv(tmp_path / "t.csv").to_pylist()[0]


def test_a_lesion_has_its_uptake_and_volume_alone_and_in_a_cohort(tmp_path):
    lesion = np.pad(np.ones((4, 5, 6), np.uint8), 3)
    for name, uptake in [("a", 2.55), ("b", 50)]:
        save_nifti(tmp_path / "in" / f"{name}.nii", np.full(lesion.shape, float(uptake)), ras((2, 2, 2)))
        save_nifti(tmp_path / "masks" / f"{name}.nii", lesion, ras((2, 2, 2)))
    for source in ("in", "in/a.nii"):
        row = extracted(tmp_path, tmp_path / source, "--masks", tmp_path / "masks")
        assert (row["firstorder_mean"], row["firstorder_size"]) == (2.55, 4 * 5 * 6 * 8)


def test_a_flat_images_size_is_in_square_millimetres_if_it_has_a_spacing(tmp_path):
    pixels = np.arange(120, dtype=np.uint8).reshape(10, 12)
    save_dicom(tmp_path / "a.dcm", pixels.astype(np.int16), PixelSpacing=[0.5, 0.5])
    assert extracted(tmp_path, tmp_path / "a.dcm")["firstorder_size"] == 30
    assert extracted(tmp_path, save(tmp_path / "b.png", pixels))["firstorder_size"] == 120
