"""The kinds of folder that scenes are drawn from."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from ... import pictures
from ...errors import UnhazeError
from ...sizes import Size
from .. import datasets, fog_score
from ..recipe import Data
from . import Scene, camera, fog, footage, geometry, haze, real_pairs, teacher
from .painting import recoloured, resized

CACHE_BYTES = 3 << 30  # of decoded pictures, for each source
TRANSPLANTED = 0.55  # share of the real hazes that are moved to another scene
UPTURNED = 0.35  # share of those that are turned upside down, since a network learns their shapes too
COMPOSED = 0.3  # share of the outdoor scenes with another in front, or a network learns the few by heart
ROOMS_AS_JPEG = 0.15  # fewer than other scenes, since indoor data sets are lossless
ROOMS_OUTDOORS = 0.04  # share of the rooms that stand in for streets
FOGGY_FADE = 0.75  # folders of clear photos have medians of 0.3 to 0.6, and those of fog 1 or more
PHOTOS_MEASURED, MEASURED_SIDE = 16, 320

Layers = tuple[np.ndarray, ...]  # a scene's pictures and maps, all of one size


class Source(ABC):
    """One folder. Each item is the files of one scene, and the last items are held out of training."""

    contents: str  # tells the user what the folder was taken for
    smallest_view = 0.7  # share of each side that a resized scene shows
    lends = False  # its last picture is a clear outdoor one, which other sources may mix in

    def __init__(self, name: str, items: Sequence[Sequence[Path]], data: Data) -> None:
        self.name, self.items, self.data = name, items, data
        # RESIDE has many hazes of each clear picture, and they are held out together.
        starts = [i for i, files in enumerate(items) if i == 0 or files[-1] != items[i - 1][-1]]
        self.scenes = len(starts)
        held_out = min(self.scenes // 8, 16) if data.hold_out is None else data.hold_out
        if held_out >= self.scenes:
            raise UnhazeError(f"{name} has {self.scenes} scenes, too few to hold out {held_out}")
        self.training = range(starts[-held_out] if held_out else len(items))
        self.validation = range(len(self.training), len(items))
        self._scene_bytes = sum(layer.nbytes for layer in self._read(items[0]))
        self._cache: dict[int, Layers] = {}
        self.limit_cache(CACHE_BYTES)

    def limit_cache(self, most_bytes: int) -> None:
        """Only the first items are kept. All are drawn equally often, so no other choice would do better."""
        self.cached = range(min(len(self.items), most_bytes // self._scene_bytes))

    def decode_ahead(self) -> None:
        with ThreadPoolExecutor() as pool:
            list(pool.map(self._layers, self.cached))

    def _layers(self, index: int) -> Layers:
        layers = self._cache.get(index) or self._read(self.items[index])
        if index in self.cached:
            self._cache[index] = layers
        return layers

    @abstractmethod
    def _read(self, files: Sequence[Path]) -> Layers: ...

    @abstractmethod
    def _made(self, random: Generator, layers: Layers, lender: Source | None) -> Scene:
        """A scene to train on."""

    def _plain(self, random: Generator, layers: Layers) -> Scene:
        """A scene to validate on, with nothing varied that need not be."""
        return self._made(random, layers, None)

    def _view(self, random: Generator, index: int, size: Size | None) -> Layers:
        """At its own size, or a random part of it at `size`. Half are mirrored."""
        layers = self._layers(index)
        if size is not None:
            whole = np.array(layers[0].shape[:2])
            shares = random.uniform(self.smallest_view, 1.15, 2).clip(max=1)
            height, width = np.ceil(whole * shares).astype(int)
            top, left = random.integers(whole - (height, width) + 1)
            layers = tuple(resized(layer[top : top + height, left : left + width], size) for layer in layers)
        return tuple(cv2.flip(layer, 1) for layer in layers) if random.random() < 0.5 else layers

    def any_scene(self, random: Generator, size: Size | None, lender: Source | None) -> Scene:
        return self._made(random, self._view(random, int(random.integers(len(self.training))), size), lender)

    def any_clear(self, random: Generator, size: Size) -> np.ndarray:
        layers = self._view(random, int(random.integers(len(self.training))), size)
        return [layer for layer in layers if layer.ndim == 3][-1]

    def held_out(self, index: int) -> Scene:
        return self._plain(np.random.default_rng(index), self._layers(index))


def _map(path: Path, size: Size, interpolation: int) -> np.ndarray:
    """A grey picture's own values, of 8 or 16 bits."""
    coded = np.fromfile(path, np.uint8)
    if not coded.size or (values := cv2.imdecode(coded, cv2.IMREAD_ANYDEPTH)) is None:
        raise UnhazeError(f"cannot read {path} as a map")
    return cv2.resize(values, size[::-1], interpolation=interpolation)


class Pairs(Source):
    """Real haze, with its ground truth."""

    contents = "pairs"
    lends = True

    def _read(self, files: Sequence[Path]) -> Layers:
        return datasets.Pair(*files).read()

    def _plain(self, random: Generator, layers: Layers) -> Scene:
        return Scene(*layers)

    def _made(self, random: Generator, layers: Layers, lender: Source | None) -> Scene:
        hazy, clear = layers
        if not self.data.vary:
            return Scene(hazy, clear)
        if lender and random.random() < TRANSPLANTED:
            other = real_pairs.lit_like(lender.any_clear(random, hazy.shape[:2]), clear)
            if random.random() < UPTURNED:
                hazy, clear = cv2.flip(hazy, 0), cv2.flip(clear, 0)
            hazy, clear = real_pairs.transplanted(hazy, clear, other), other
        return real_pairs.varied(random, hazy, clear)


class Rooms(Source):
    """Clear pictures with depth. They lend nothing, being brighter than what real fog hides."""

    contents = "clear pictures with depth"

    def _read(self, files: Sequence[Path]) -> Layers:
        clear = pictures.read(files[0]).rgb
        distance = _map(files[1], clear.shape[:2], cv2.INTER_LINEAR)
        distance = cv2.convertScaleAbs(distance, alpha=255 / (float(distance.max()) or 1))
        return datasets.without_border(clear), datasets.without_border(distance)

    def _made(self, random: Generator, layers: Layers, lender: Source | None) -> Scene:
        clear, distance = layers
        if random.random() < ROOMS_OUTDOORS:
            return camera.with_faults(random, haze.outdoor(random, clear, np.maximum(255 - distance, 1)))
        scene = haze.indoor(random, clear, distance * np.float32(1 / 255))
        return camera.with_faults(random, scene, ROOMS_AS_JPEG)


class Photos(Source):
    """Clear outdoor pictures, alone or with a sky mask or street labels each."""

    contents = "clear pictures, to be given made-up haze"
    smallest_view = 0.5
    lends = True

    def _read(self, files: Sequence[Path]) -> Layers:
        clear = pictures.read(files[0]).rgb
        if len(files) == 1:
            return clear, geometry.from_sky(np.zeros(clear.shape[:2], bool))
        values = _map(files[1], clear.shape[:2], cv2.INTER_NEAREST)
        if files[1].parent.name.lower() == "labels":
            return clear, geometry.from_labels(values)
        return clear, geometry.from_sky(values > values.max() / 2)

    def _plain(self, random: Generator, layers: Layers) -> Scene:
        return camera.with_faults(random, haze.outdoor(random, *layers))

    def _made(self, random: Generator, layers: Layers, lender: Source | None) -> Scene:
        clear, nearness = layers
        kind = random.random()
        if kind >= 1 - self.data.left_clear:
            return camera.with_faults(random, haze.haze_free(random, recoloured(random, clear)))
        if kind < self.data.road_fog:
            return fog.on_a_road(random, clear, nearness)
        foreground = None
        if lender and random.random() < COMPOSED:
            foreground = lender.any_clear(random, clear.shape[:2])
        return camera.with_faults(random, haze.outdoor(random, clear, nearness, foreground))


class Fog(Source):
    """Real fog, with no ground truth: photos, and frames of videos."""

    contents = "foggy pictures with no ground truth"
    smallest_view = 0.55

    def __init__(self, name: str, folder: Path, data: Data) -> None:
        folder = datasets.fog_folder(folder)
        self._frames = footage.frames_in(folder)
        photos = pictures.listed(folder) if self._frames else datasets.foggy_pictures(folder)
        super().__init__(name, [[path] for path in (*photos, *self._frames)], data)

    def _read(self, files: Sequence[Path]) -> Layers:
        frame = self._frames.get(files[0])
        return (footage.without_bars(pictures.read(files[0]).rgb if frame is None else frame),)

    def _plain(self, random: Generator, layers: Layers) -> Scene:
        return teacher.taught(layers[0])

    def _made(self, random: Generator, layers: Layers, lender: Source | None) -> Scene:
        return fog.varied(random, layers[0]) if self.data.vary else teacher.taught(layers[0])


def _refuse_fog(folder: Path, photos: list[Path]) -> None:
    """Foggy photos that were taken for clear ones would teach a network to leave fog."""
    fades = []
    for path in photos[:: math.ceil(len(photos) / PHOTOS_MEASURED)]:
        photo = pictures.read(path).rgb
        scale = MEASURED_SIDE / max(photo.shape)
        size = [max(round(side * scale), MEASURED_SIDE // 8) for side in photo.shape[1::-1]]
        fades.append(fog_score.fade(cv2.resize(photo, size, interpolation=cv2.INTER_AREA)))
    if (fade := float(np.median(fades))) > FOGGY_FADE:
        raise UnhazeError(
            f"the pictures in {folder} look foggy (FADE {fade:.1f}); "
            f"move them into {folder / 'hazy'} if they are, or into {folder / 'clear'} if not"
        )


def opened(root: Path, data: Data) -> Source:
    """The kind of source that the folder's layout, or else the recipe, says it is."""
    folder = root / data.folder
    name = folder.resolve().name if data.folder == "." else data.folder
    if not folder.is_dir():
        raise UnhazeError(f"{folder} is not a folder; docs/training.md shows the data that recipes expect")
    if datasets.has_pairs(folder):
        return Pairs(name, datasets.pairs(folder), data)
    if data.foggy or datasets.has_only_fog(folder):
        return Fog(name, folder, data)
    if datasets.has_maps(folder, "depth"):
        return Rooms(name, datasets.with_maps(folder, "depth"), data)
    for maps in ("labels", "sky"):
        if datasets.has_maps(folder, maps):
            return Photos(name, datasets.with_maps(folder, maps), data)
    photos = datasets.clear_pictures(folder)
    if data.foggy is None and not datasets.has_clear(folder):
        _refuse_fog(folder, photos)
    return Photos(name, [[path] for path in photos], data)
