"""Find a face: upright, at half size, and rotated. It needs scikit-image, for its sample pictures.

    python examples/face_detection.py cbcl_faces_train.npz

The file has the arrays images (grey patches) and labels (1 for a face).
"""

import sys

import numpy as np
from PIL import Image
from skimage import data

from fastclf import SlidingWindowDetector

patches = np.load(sys.argv[1])
backgrounds = [data.brick(), data.coffee(), data.coins(), data.rocket(), data.page()]
detector = SlidingWindowDetector(mirror=True).fit(patches["images"], patches["labels"], backgrounds)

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
