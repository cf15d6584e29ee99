"""The object in photographs, with SAM 2. One view is prompted, and its features find the object in the others."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from jaxtyping import Float, UInt8
from numpy import ndarray
from torch import Tensor

from recon.data.silhouettes import main_parts
from recon.errors import ReconError
from recon.rig.masks.leds import Mask

MODEL = "facebook/sam2.1-hiera-tiny"
# The model's input and its normalisation, from preprocessor_config.json. Its processor would need torchvision.
SIDE, MEAN, DEVIATION = 1024, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
RECENT, KEPT = 3, 768

Photograph = UInt8[ndarray, "height width 3"]


@dataclass(frozen=True)
class Prompt:
    """In shares of the frame's width and height."""

    points: Sequence[Sequence[float]] = ()
    box: Sequence[float] = ()

    @classmethod
    def of(cls, point: Sequence[float] | None, box: Sequence[float] | None, shape: tuple[int, ...]) -> Prompt | None:
        """From pixels."""
        shares = []
        for name, given, form in (("point", point, "X Y"), ("box", box, "LEFT TOP RIGHT BOTTOM")):
            values = np.array(() if given is None else given, float)
            shares.append(share := values / np.resize(shape[::-1], len(values)))
            fits = len(share) == len(form.split()) and 0 <= share.min() <= share.max() <= 1
            if given is not None and not (fits and (share[2:] > share[:-2]).all()):
                raise ReconError(f"--{name} must be {form}, in pixels within the {shape[1]} x {shape[0]} frame")
        return None if point is None and box is None else cls(shares[0].reshape(-1, 2).tolist(), shares[1].tolist())


class Sam:
    def __init__(self, name: str) -> None:
        try:
            from transformers import Sam2Model
            from transformers.utils import logging
        except ImportError as error:
            raise ReconError(f"masking photographs needs SAM 2 ({error}). Run: pip install transformers") from error
        # The published files also hold the video model, of which transformers warns.
        logging.set_verbosity_error()
        try:
            model, report = Sam2Model.from_pretrained(name, use_safetensors=True, output_loading_info=True)
            if report["missing_keys"]:
                raise ValueError("it is another kind of model")
        except (OSError, ValueError, RuntimeError) as error:
            raise ReconError(
                f"cannot load {name}: {str(error).splitlines()[0]}. Give --model a SAM 2 on the Hugging Face hub, or a "
                "folder with its config.json and model.safetensors"
            ) from error
        self.model = model.to("cuda" if torch.cuda.is_available() else "cpu")

    def look(self, photograph: Photograph) -> Float[ndarray, "64 64 channels"]:
        """Encode the photograph that `propose` then works on, and give its features."""
        shrink = cv2.INTER_AREA if min(photograph.shape[:2]) > SIDE else cv2.INTER_LINEAR
        image = (cv2.resize(photograph, (SIDE, SIDE), interpolation=shrink) / 255 - MEAN) / DEVIATION
        self.embeddings = self.model.get_image_embeddings(self._tensor(image).permute(2, 0, 1)[None])
        return self.embeddings[-1][0].permute(1, 2, 0).cpu().numpy()

    @torch.no_grad()
    def propose(self, prompt: Prompt) -> tuple[Float[ndarray, "3 256 256"], Float[ndarray, "3"]]:
        """Logits of three readings of the prompt, and the IoU that the model expects of each."""
        found = self.model(
            image_embeddings=self.embeddings,
            input_points=self._tensor(prompt.points)[None, None] * SIDE if len(prompt.points) else None,
            input_boxes=self._tensor(prompt.box)[None, None] * SIDE if len(prompt.box) else None,
        )
        return found.pred_masks[0, 0].cpu().numpy(), found.iou_scores[0, 0].cpu().numpy()

    def _tensor(self, values: Sequence | ndarray) -> Tensor:
        return torch.tensor(np.array(values), dtype=torch.float32, device=self.model.device)


class Tracker:
    def __init__(self, model: str, prompt: Prompt | None) -> None:
        self.sam, self.prompt = Sam(model), prompt
        self.memory: list[tuple[ndarray, ndarray]] = []
        """Features of the object and of the background, in the first view and the latest."""

    def segment(self, photograph: Photograph, expected: Mask | None = None) -> tuple[Mask, float]:
        """The model's best match to what is expected, and how far from an IoU of 1 it rates that."""
        features = self.sam.look(photograph)
        features = features / np.linalg.norm(features, axis=-1, keepdims=True)
        if expected is None and self.memory:
            inside, outside = ((features @ np.concatenate(each).T).max(2) for each in zip(*self.memory, strict=True))
            expected = cv2.GaussianBlur(inside - outside, (3, 3), 0) > 0
        rough = main_parts(_shares(self._first() if expected is None else expected, (256, 256)) > 0.5)
        if not rough.any():
            return np.zeros(photograph.shape[:2], bool), 1
        box, points = _box(rough), _spread(rough)
        logits, quality = self._propose([Prompt(box=box), Prompt(points, box), Prompt(points)])
        best = np.argmax(_overlap(logits > 0, rough) + 0.5 * quality)
        share, random = _shares(logits[best] > 0, features.shape[:2]), np.random.default_rng(0)
        if share.min() == 0 < share.max():
            pure = share > 0.8 * share.max(), share == 0
            inside, outside = (random.permutation(features[side])[:KEPT] for side in pure)
            self.memory = [*self.memory[:1], *self.memory[1:][1 - RECENT :], (inside, outside)]
        return main_parts(cv2.resize(logits[best], photograph.shape[1::-1]) > 0), 1 - float(quality[best])

    def _first(self) -> Mask:
        """What the prompt points at, or else the most object-like thing about the frame's middle."""
        guesses = [Prompt([(x, y)]) for x in (0.35, 0.5, 0.65) for y in (0.3, 0.5, 0.7)]
        logits, quality = self._propose([self.prompt] if self.prompt else [*guesses, Prompt(box=(0.1, 0.1, 0.9, 0.9))])
        masks, merit = logits > 0, quality * _overlap(logits > 1, logits > -1)
        if self.prompt and self.prompt.box:
            left, top, right, bottom = (np.array(self.prompt.box) * masks.shape[1]).astype(int)
            within = masks[:, top:bottom, left:right].sum((1, 2))
            merit *= np.sqrt(within) * (within / masks.sum((1, 2)).clip(1)) ** 4
        else:
            # The whole rather than a part, but not the background, which runs along the frame's border.
            border = np.concatenate([masks[:, [0, -1]], masks[:, :, [0, -1]].mT], 1).mean((1, 2))
            middle = np.exp(-(np.linspace(-2, 2, masks.shape[1]) ** 2))
            merit *= np.sqrt(middle @ masks @ middle) * (1 - border) ** 4
        return masks[merit.argmax()]

    def _propose(self, prompts: Sequence[Prompt]) -> tuple[ndarray, ndarray]:
        logits, quality = zip(*map(self.sam.propose, prompts), strict=True)
        return np.concatenate(logits), np.concatenate(quality)


def _overlap(one: ndarray, other: ndarray) -> ndarray:
    return (one & other).sum((1, 2)) / (one | other).sum((1, 2)).clip(1)


def _shares(mask: Mask, size: Sequence[int]) -> ndarray:
    return cv2.resize(mask.astype(np.float32), size, interpolation=cv2.INTER_AREA)


def _box(mask: Mask) -> list[float]:
    left, top, width, height = np.array(cv2.boundingRect(mask.view(np.uint8))) / len(mask)
    return [left, top, left + width, top + height]


def _spread(mask: Mask, count: int = 4) -> list[list[float]]:
    """Points deep in a square mask and far from each other."""
    free, points = np.pad(mask, 1).astype(np.uint8), []
    for _ in range(count):
        row, column = np.unravel_index(cv2.distanceTransform(free, cv2.DIST_L2, 3).argmax(), free.shape)
        if free[row, column]:
            free[row, column] = 0
            points.append(((np.array([column, row]) - 0.5) / len(mask)).tolist())
    return points
