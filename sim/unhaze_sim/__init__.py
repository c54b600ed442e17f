"""The RTL under Verilator: the `rtl` back end and the cocotb testbenches."""
