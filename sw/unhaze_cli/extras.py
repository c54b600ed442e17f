"""Which extra of the package brings which module."""

EXTRAS = {
    "video": ("av",),
    "rtl": ("amaranth", "rattler"),
    "onnx": ("onnx",),
    "plot": ("matplotlib",),
    "train": ("torch", "brevitas", "qonnx", "safetensors", "tensorboard"),
}


def install_command(extra: str) -> str:
    return f'pip install ".[{extra}]"'


def remedy(error: ModuleNotFoundError) -> str:
    module = (error.name or "").partition(".")[0]
    for extra, modules in EXTRAS.items():
        if module in modules:
            return f"this needs {module}; in the unhaze checkout, run {install_command(extra)}"
    return str(error)
