"""Tables whose columns are the pixels of a picture, row by row: telling them from others, and bending them slightly."""

import numpy as np
from scipy.ndimage import map_coordinates

from knotsmith.area.parts import Singles

_MIN_SIDE = 6
_CHUNK_PIXELS = 1 << 21
_BEND = 0.045  # of the picture's side, about, for each way of bending it
_FEW_PICTURES = 1500


def picture_width(x: np.ndarray) -> int | None:
    """The width at which each column is like the one beside it and the one below it, but less like those between."""
    count = x.shape[1]
    widths = [width for width in range(_MIN_SIDE, count // _MIN_SIDE + 1) if count % width == 0]
    if not widths:
        return None
    centred = x[:2000] - x[:2000].mean(axis=0)

    def likeness(lag: int) -> float:
        return float((centred[:, lag:] * centred[:, :-lag]).mean() / max(np.square(centred).mean(), 1e-30))

    width = max(widths, key=lambda width: likeness(width) - likeness(width // 2))
    is_picture = likeness(1) > 0.15 and likeness(width) > 0.25 + max(likeness(width // 2), 0)
    return width if is_picture else None


def bent(x: Singles, width: int, real: int, generator: np.random.Generator) -> Singles:
    """Each picture moved, turned, stretched and curved a little at random: the less, the more `real` ones there are."""
    bend = _BEND * min(_FEW_PICTURES / real, 1) ** 0.2
    height = x.shape[1] // width
    grid = np.mgrid[:height, :width].reshape(2, -1).astype(np.float32)
    sides = np.array([[height], [width]], np.float32)
    across = (grid + 0.5) / sides * 2 - 1  # from -1 to 1
    shapes = np.vstack([np.ones_like(across[:1]), across, across[:1] * across[1:], across**2 - 1 / 3])
    result = np.empty_like(x)
    step = max(_CHUNK_PIXELS // x.shape[1], 1)
    for start in range(0, len(x), step):
        old = x[start : start + step]
        places = grid + bend * sides * (generator.standard_normal((len(old), 2, len(shapes)), np.float32) @ shapes)
        # The pictures are stacked into one tall one, and no place may stray into the next.
        down = places[:, 0].clip(0, height - 1) + height * np.arange(len(old))[:, None]
        new = map_coordinates(old.reshape(-1, width), [down, places[:, 1].clip(0, width - 1)], order=1, mode="nearest")
        # Interpolation blurs, so each gets its contrast back.
        mean = new.mean(axis=1, keepdims=True)
        gain = old.std(axis=1, keepdims=True) / (new.std(axis=1, keepdims=True) + 1e-9)
        result[start : start + step] = (mean + (new - mean) * gain).clip(old.min(), old.max())
    return result
