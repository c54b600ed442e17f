"""From a board description to a bitstream, through Vivado 2020.2 or later."""
