"""Draws an inference on its frame, for the node, the command line and the report alike."""

import math
import zlib
from collections.abc import Iterator

from cosmos_reason_ros.core.frame import Pixels
from cosmos_reason_ros.core.geometry import Box
from cosmos_reason_ros.core.inference import Inference, Output, Result, Verdict
from cosmos_reason_ros.render.canvas import DARK, PALETTE, WHITE, Canvas, Colour

_VERDICTS: dict[Verdict, Colour] = {Verdict.YES: (150, 80, 0), Verdict.NO: (70, 60, 60), Verdict.UNKNOWN: (0, 95, 160)}
"""Neither green nor red: whether YES is good news depends on the question."""
_FAILED: Colour = (30, 30, 170)

_Shape = tuple[Box, str, Colour]


def draw_overlay(pixels: Pixels, inference: Inference, *, truth: Result | None = None) -> Pixels:
    """A copy with the result drawn on it, and `truth` in white dashes. `pixels` may be a reduced copy of the frame."""
    canvas, result = Canvas(pixels), inference.result or Result()
    scale = (
        canvas.width / (inference.image_width or canvas.width),
        canvas.height / (inference.image_height or canvas.height),
    )
    joined = inference.output is Output.TRAJECTORY
    expected = [(box.scaled(*scale), text and f"truth: {text}", WHITE) for box, text, _ in _shapes(truth, joined)]
    found = [(box.scaled(*scale), text, colour) for box, text, colour in _shapes(result, joined)]
    _draw(canvas, expected, joined=joined, dashed=True)
    _draw(canvas, found, joined=joined, dashed=False)
    _write(canvas, inference, result, truth)
    for box, text, colour in found + expected:
        canvas.tag(text, box, colour)
    return canvas.pixels


def _shapes(result: Result | None, joined: bool) -> Iterator[_Shape]:
    if result is None:
        return
    distances = {box.id: f" {box.center[2]:.2f} m" for box in result.boxes_3d or ()}
    ends = {len(result.objects) - 1: "end", 0: "start"}
    for index, box in enumerate(result.objects):
        if joined:
            yield box, ends.get(index, ""), PALETTE[0]
        else:
            yield box, box.label + distances.get(str(index), ""), colour_of(box.label)
    for index, region in enumerate(result.regions or ()):
        yield region.box, f"{region.id} {region.category}", PALETTE[index % len(PALETTE)]


def colour_of(label: str) -> Colour:
    """The same in every frame and every run."""
    return PALETTE[zlib.crc32(label.encode(errors="replace")) % len(PALETTE)]


def _draw(canvas: Canvas, shapes: list[_Shape], *, joined: bool, dashed: bool) -> None:
    if joined and shapes:
        canvas.path([box.center for box, _, _ in shapes], shapes[0][2], dashed=dashed)
    for box, _, colour in shapes:
        if box.width or box.height:
            canvas.outline(box, colour, dashed=dashed)
        else:
            canvas.dot(box.center, colour, hollow=dashed)


def _write(canvas: Canvas, inference: Inference, result: Result, truth: Result | None) -> None:
    if result.verdict is not None:
        odds = "" if math.isnan(result.probability) else f" (yes: {result.probability:.0%})"
        canvas.banner(f"{result.verdict.name}{odds}: {inference.prompt}", _VERDICTS[result.verdict], top=True)
    elif inference.output is not Output.DETECTIONS or not result.objects:
        canvas.banner(inference.prompt, DARK, top=True)
    if not inference.ok:
        canvas.banner(f"{inference.status.name}: {inference.message}", _FAILED)
    if truth and (words := truth.verdict.name if truth.verdict is not None else _words(truth)):
        canvas.banner(f"Truth: {words}")
    prose = inference.result and inference.output is Output.CAPTION and not result.regions
    canvas.banner(inference.answer if prose else _words(result), share=0.35)


def _words(result: Result) -> str:
    if () in (result.boxes, result.points, result.events):
        return "Nothing found."
    words = [f"{number}. {step}" for number, step in enumerate(result.steps or (), 1)] or [result.next_action or ""]
    words += [f"{event.start:.1f} to {event.end:.1f} s: {event.caption}" for event in result.events or ()]
    words += [f"{region.id}: {region.caption}" for region in result.regions or () if region.caption]
    return " ".join(words).strip()
