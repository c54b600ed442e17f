"""From Brevitas to QONNX (`export`), and from QONNX to the integer graph (`importer`, without torch)."""
