"""The record that a protocol fills: its scores, and what they were computed from."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Bool, Float
from numpy import ndarray

from recon.errors import ReconError
from recon.evaluate.visibility import Sight

Distances = Float[ndarray, "n"]


@dataclass
class Sheet:
    scores: dict[str, float] = field(default_factory=dict)
    thresholds: dict[str, float] = field(default_factory=dict)
    samples: dict[str, int] = field(default_factory=dict)
    culled: dict[str, dict[str, float]] = field(default_factory=dict)
    """For each set of samples: its culling steps in order, each with the share that it removed of what reached it."""
    details: dict[str, dict[str, float]] = field(default_factory=dict)

    def cull(self, side: str, step: str, values: ndarray, keep: Bool[ndarray, "n"]) -> ndarray:
        if not keep.any():
            raise ReconError(f"culling '{step}' leaves nothing of the {side} to score. Check its frame and units")
        self.culled.setdefault(side, {})[step] = float(1 - keep.mean())
        return values[keep]

    def add_rays(self, sight: Sight) -> None:
        self.scores["mask_hit"], self.samples["rays"] = sight.share, sight.rays

    def add_distances(self, accuracy: Distances, completeness: Distances, threshold: float | None = None) -> None:
        """From the mesh to the truth, and back."""
        self.samples |= {"mesh": len(accuracy), "truth": len(completeness)}
        there, back = float(accuracy.mean()), float(completeness.mean())
        self.scores |= {"chamfer": (there + back) / 2, "accuracy": there, "completeness": back}
        if threshold:
            self.thresholds["f_score"] = threshold
            self.scores |= f_scores(accuracy, completeness, threshold)

    def add_angles(self, angles: Mapping[int, Float[ndarray, "pixels"]]) -> None:
        """Each view's errors in degrees, NaN where either normal is missing."""
        if not angles:
            return
        pooled = np.concatenate(list(angles.values()))
        pooled = self.cull("normals", "missing", pooled, np.isfinite(pooled))
        self.samples["normals"] = len(pooled)
        self.scores |= {"normal_error": float(pooled.mean()), "normal_error_median": float(np.median(pooled))}
        self.details["normal_error_by_view"] = {
            str(index): float(np.nanmean(each)) for index, each in angles.items() if np.isfinite(each).any()
        }


def f_scores(accuracy: Distances, completeness: Distances, threshold: float) -> dict[str, float]:
    precision, recall = (float((each < threshold).mean()) for each in (accuracy, completeness))
    f_score = 2 * precision * recall / max(precision + recall, 1e-12)
    return {"f_score": f_score, "precision": precision, "recall": recall}
