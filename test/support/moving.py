"""Scenes in which something moves, and a camera that films them."""

import threading
import time

import cv2
import numpy as np

from cosmos_reason_ros.core.geometry import Box

RED = (30, 60, 250)


def texture(width, height, seed=0, low=(90, 20, 0), high=(220, 160, 60)):
    """Blotches of many sizes between two colours, by default with no red in them."""
    random, layers = np.random.default_rng(seed), []
    for cell in (4, 16, 64):
        coarse = random.random((height // cell + 2, width // cell + 2, 3)).astype(np.float32)
        layers.append(cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC))
    return (np.clip(2 * np.mean(layers, axis=0) - 0.5, 0, 1) * np.subtract(high, low) + low).astype(np.uint8)


def reddish(seed=1):
    return texture(80, 80, seed, (0, 0, 140), (50, 170, 255))


def placed(ground, box, look=RED):
    """A copy of the ground with a colour or a picture in the box, which may lie partly outside."""
    picture = np.full((8, 8, 3), look, np.uint8) if isinstance(look, tuple) else look
    x1, y1, x2, y2 = map(round, box.xyxy)
    picture = cv2.resize(picture, (x2 - x1, y2 - y1))[max(0, -y1) :, max(0, -x1) :]
    image = ground.copy()
    area = image[max(0, y1) : max(0, y2), max(0, x1) : max(0, x2)]
    area[:] = picture[: area.shape[0], : area.shape[1]]
    return image


def swinging(seconds):
    """An 80-pixel box in a 640x480 image, whose speed peaks at 140 pixels a second."""
    return Box.around(320 + 190 * np.sin(seconds * 2 / 3), 240 + 120 * np.sin(seconds * 0.497), 80, 80)


class Film:
    """Has a `robot.camera(rate_hz=0)` send what `shoot` makes of the seconds since the start and the stamp."""

    def __init__(self, camera, shoot, rate_hz=30):
        self.start_ns, self._over = time.time_ns(), threading.Event()
        self._thread = threading.Thread(target=self._run, args=(camera, shoot, rate_hz), daemon=True)
        self._thread.start()

    def seconds(self, stamp_ns):
        return (stamp_ns - self.start_ns) / 1e9

    def close(self):
        self._over.set()
        self._thread.join()

    def _run(self, camera, shoot, rate_hz):
        due = time.monotonic()
        while not self._over.wait(max(0.0, due - time.monotonic())):
            due, stamp = max(due + 1 / rate_hz, time.monotonic()), time.time_ns()
            camera.clock = lambda stamp=stamp: stamp
            camera.send(shoot(self.seconds(stamp), stamp))


def noisy(image, deviation, seed):
    cv2.setRNGSeed(1 + seed % 2**30)
    noise = cv2.randn(np.empty(image.size, np.int16), 0, deviation).reshape(image.shape)
    return cv2.add(image, noise, dtype=cv2.CV_8U)
