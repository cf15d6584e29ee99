"""What ten times the views, or ten times the pixels, cost: `recon train` on the demo's urn."""

import json
import tempfile
from pathlib import Path
from unittest.mock import patch

from measure import python

from recon import synthetic

for views, zoom in ((20, 1), (200, 1), (20, 10**0.5)):
    side = round(synthetic.SIDE * zoom)
    with tempfile.TemporaryDirectory() as scratch:
        data, run = Path(scratch, "data"), Path(scratch, "run")
        with patch.multiple(synthetic, VIEWS=views, SIDE=side, FOCAL=synthetic.FOCAL * zoom):
            synthetic.write_capture(data)
        cost = python("-m", "recon", "train", data, "--out", run)
        chamfer = json.loads((run / "metrics.json").read_text())["chamfer"]
    print(
        f"{views:3} views of {side:4} x {side:<4} {cost.seconds:5.0f} s {cost.gigabytes:5.2f} GB  chamfer {chamfer:.4f}"
    )
