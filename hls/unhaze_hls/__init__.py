"""The `finn` design: FINN builds a network's streaming front, and the core runs the rest.

partition -> restated -> flow (with folding, buffering) -> stitched (with blocks, sources) -> system
"""
