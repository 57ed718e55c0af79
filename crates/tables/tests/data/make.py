"""Writes the arrays and cubes that the tests read. Needs numpy and spectral."""

from pathlib import Path

import numpy as np
from spectral.io import envi

HERE = Path(__file__).parent
DTYPES = [
    "u1",
    "<u2",
    ">u4",
    "<u8",
    "i1",
    ">i2",
    "<i4",
    ">i8",
    "<f2",
    ">f2",
    "<f4",
    ">f4",
    "<f8",
    ">f8",
]

table = np.arange(12).reshape(4, 3)
np.save(HERE / "fortran.npy", np.asfortranarray(table, dtype="f4"))
np.savez_compressed(
    HERE / "compressed.npz",
    y=table.astype("f8"),
    site=np.array(["a", "b", "c", "dé"]),
    wavelength=np.array([0.4, 0.5, 0.6, 0.7], dtype="f4"),
)
np.savez(HERE / "dtypes.npz", *(table.astype(dtype) for dtype in DTYPES))

# 2 lines, 3 samples, 4 bands; the value 5 is to be ignored.
cube = np.arange(24).reshape(2, 3, 4)
metadata = {
    "data ignore value": 5,
    "map info": ["UTM", 1, 1, 500000, 4100000, 30, 30, 31, "North", "WGS-84"],
}
for interleave, dtype, order in [("bsq", "f4", 0), ("bil", "i2", 1), ("bip", "f8", 1)]:
    envi.save_image(
        str(HERE / f"{interleave}.hdr"),
        cube,
        dtype=dtype,
        interleave=interleave,
        byteorder=order,
        metadata=dict(metadata),
        force=True,
    )
