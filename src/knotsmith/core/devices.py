"""The kinds of device that a design can be made for."""

from collections.abc import Collection

from knotsmith.core.errors import InputError

_MEANINGS = {
    "lut4": "iCE40, ECP5",
    "lut6": "Xilinx",
    "asic": "gates",
    "blocks": "block RAM and DSPs",
    "cpu": "C for any processor, such as a Cortex-M or an AVR",
}


def require_device(device: object, choices: Collection[str]) -> None:
    """People type the name of their chip, so the refusal says which chips each choice is for."""
    if not isinstance(device, str) or device not in choices:
        kinds = ", ".join(f"{choice} ({_MEANINGS[choice]})" for choice in choices)
        raise InputError(f"Unknown device {device!r}. Choose from: {kinds}.")
