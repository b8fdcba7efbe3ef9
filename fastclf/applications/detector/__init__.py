"""A classifier of patches, slid over images."""
