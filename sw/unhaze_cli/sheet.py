"""Captioned pictures in rows."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from unhaze.pictures import Picture

THUMBNAIL = (360, 270)
GAP, CAPTION = 4, 26


def thumbnail(rgb: np.ndarray) -> Image.Image:
    image = Image.fromarray(rgb)
    image.thumbnail(THUMBNAIL)
    return image


def contact_sheet(rows: Sequence[Sequence[tuple[str, Image.Image]]]) -> Picture:
    width = max(THUMBNAIL[0], *(image.width for row in rows for _, image in row)) + GAP
    heights = [max(image.height for _, image in row) + CAPTION for row in rows]
    sheet = Image.new("RGB", (width * len(rows[0]) - GAP, sum(heights)), "white")
    draw = ImageDraw.Draw(sheet)
    for index, row in enumerate(rows):
        top = sum(heights[:index])
        for column, (caption, image) in enumerate(row):
            sheet.paste(image, (column * width, top))
            draw.text((column * width + GAP, top + image.height + GAP), caption, "black", font_size=15)
    return Picture(np.asarray(sheet))
