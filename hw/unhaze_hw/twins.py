"""Amaranth writes a module for each instance. Writing alike ones once makes synthesis much faster."""

import re

_MODULE = re.compile(r"(?:^attribute .*\n)*^module (\S+)\n((?s:.*?))^end\n", re.MULTILINE)
_INSTANCE = re.compile(r"^  cell (\\\S+) (\S+)\n((?:    .*\n)*)", re.MULTILINE)
_WIRE = re.compile(r"^  wire .*?(\\\S+)$", re.MULTILINE)
_PIN = re.compile(r"(?<=    connect )\S+")
_NAME = re.compile(r"(?<!    connect )\\\S+")  # but for a pin's


def merged(design: str) -> str:
    """The RTLIL `design`, with one module for all that differ only in the names of their wires."""
    originals: dict[str, tuple[str, list[str]]] = {}  # a module and its wires, by its body without names
    stand_ins: dict[
        str, tuple[str, dict[str, str]]
    ] = {}  # for each module, with that one's name for each wire
    kept = []

    def redirected(instance: re.Match[str]) -> str:
        kind, name, pins = instance.groups()
        kind, names = stand_ins.get(kind, (kind, {}))
        return f"  cell {kind} {name}\n" + _PIN.sub(lambda pin: names.get(pin[0], pin[0]), pins)

    for module in reversed(list(_MODULE.finditer(design))):  # children first
        name, body = module[1], _INSTANCE.sub(redirected, module[2])
        wires = _WIRE.findall(body)
        original, its_wires = originals.setdefault(_numbered(body, wires), (name, wires))
        stand_ins[name] = original, dict(zip(wires, its_wires, strict=True))
        if original == name:
            kept.append(f"{design[module.start() : module.start(2)]}{body}end\n")
    return "\n".join(reversed(kept))


def _numbered(body: str, wires: list[str]) -> str:
    numbers = {wire: f"#{number}" for number, wire in enumerate(wires)}
    return _NAME.sub(lambda name: numbers.get(name[0], name[0]), body)
