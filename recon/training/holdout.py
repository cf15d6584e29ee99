import numpy as np, torch
from dataclasses import replace
from recon.data.hull import Hull
from recon.data.pixels import Pixels
from recon.data.readers import read_capture
from recon.data.silhouettes import edge_distance

@torch.no_grad()
def psnr(system, folder):
    views = [v for v in read_capture(folder).views if v.index in system.config.data.held_out]
    system.settle(); system.eval()
    b = system.field.bounds
    px = Pixels(views, Hull(b, [edge_distance(v.mask) for v in views], [np.zeros_like(v.mask) for v in views], None, b), ["image"], 1, torch.device("cpu"))
    out, rows = [], []
    for i in range(len(views)):
        p = (px.rows[px.starts[i]:px.starts[i+1]] > 0).nonzero()[:, 0]; p = p[(p % 2 == 0) & (p // 800 % 2 == 0)] + px.starts[i]
        s = system.observe(px.batch(p)); r = s.output("appearance"); c = (r.total * s.output("exposure")).T.clamp(0, 1) ** (1/2.2)
        t = s.batch.cues["image"] ** (1/2.2)
        if i in (0, 2, 5):
            import cv2
            im = np.zeros((px.starts[i+1] - px.starts[i], 3)); row = []
            for x in (t, c, (c - t) * 3 + .5): im[p - px.starts[i]] = x; row.append(im.reshape(600, 800, 3)[::2, ::2, ::-1].copy())
            rows.append(np.hstack(row)); cv2.imwrite("/tmp/hold.png", (np.vstack(rows).clip(0, 1) * 255).astype(np.uint8))
        out.append([float(-10 * (x - t).square().mean().log10()) for x in (c, c * s.rendering.opacity[:, None])])
    print(np.round(out, 1).T, file=open("/tmp/errors", "a"))
    return np.mean(out, 0)[0]
