"""The pixel pipeline: `unhaze.pixels` in hardware, around the core."""
