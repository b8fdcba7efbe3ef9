"""Find a face: upright, at half size, and rotated. It needs scikit-image, for its sample picture.

    python examples/face_detection.py faces/

The folder has caltech_crops.npz, whose array images holds grey patches of faces, and the folder backgrounds.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image
from skimage import data

from fastclf import SlidingWindowDetector

folder = Path(sys.argv[1])
faces = np.load(folder / "caltech_crops.npz")["images"]
detector = SlidingWindowDetector(mirror=True).fit(faces, backgrounds=folder / "backgrounds")

portrait = Image.fromarray(data.astronaut())
pictures = [portrait, portrait.resize((256, 256)), portrait.rotate(30, Image.Resampling.BICUBIC)]
sheet = Image.new("RGB", (sum(picture.width for picture in pictures), portrait.height), "white")
left = 0
for picture in pictures:
    boxes = detector.detect(picture, angles=range(-30, 31, 15), max_boxes=5)
    print("x {:.0f}, y {:.0f}, {:.0f} by {:.0f}, at {:.0f} degrees, score {:.1f}".format(*boxes[0]))
    sheet.paste(detector.draw(picture, boxes), (left, 0))
    left += picture.width
sheet.save("face_detection.png")
