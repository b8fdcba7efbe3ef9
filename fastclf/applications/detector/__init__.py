"""An object detector: a classifier of small image patches, applied to a window that slides over a picture."""
