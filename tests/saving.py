"""Writing files of any type, with none of the package's code."""

import json

import cv2
import numpy as np
import OpenEXR
import scipy.io


def save(path, content, name=None):
    """Text, JSON, a dict of arrays, or an image in RGB order. `name` is that of an image in a MATLAB file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    suffix = path.suffix.lower()
    if isinstance(content, bytes):
        path.write_bytes(content)
    elif isinstance(content, str):
        path.write_text(content, "utf-8")
    elif suffix in (".json", ".sfm"):
        path.write_text(json.dumps(content, default=np.ndarray.tolist, indent=1))
    elif suffix == ".npz":
        np.savez(path, **content)
    elif suffix == ".npy":
        np.save(path, content)
    elif suffix == ".mat":
        scipy.io.savemat(path, {name: content} if name else content, do_compression=True)
    elif suffix == ".txt":
        np.savetxt(path, content)
    elif suffix == ".exr":
        channels = {"RGB" if content.ndim == 3 else "Y": np.ascontiguousarray(content, np.float32)}
        OpenEXR.File({"type": OpenEXR.scanlineimage}, channels).write(str(path))
    else:
        content = content.astype(np.float32) if content.dtype == float else content
        order = [2, 1, 0, 3][: content.shape[2]] if content.ndim == 3 else None
        path.write_bytes(cv2.imencode(suffix, content[..., order] if order else content)[1].tobytes())


def coded(values, white=65535):
    return np.round(np.clip(values, 0, 1) * white).astype(np.uint8 if white < 256 else np.uint16)
