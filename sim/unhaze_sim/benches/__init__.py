"""cocotb testbenches, and what runs them on Verilator."""
