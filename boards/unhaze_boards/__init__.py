"""Board descriptions, the Vivado flow and the driver."""
