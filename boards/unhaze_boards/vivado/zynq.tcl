# The Zynq-7000's processor. Its clocks, DRAM and pins are set at boot, whatever is said here.

add_ip processing_system7 ps
set automation [list make_external "FIXED_IO, DDR" Master Disable Slave Disable]
if {$board_part ne ""} {
    lappend automation apply_board_preset 1
}
apply_bd_automation -rule xilinx.com:bd_rule:processing_system7 -config $automation [get_bd_cells ps]
configure ps [list \
    PCW_EN_CLK0_PORT 1 PCW_FPGA0_PERIPHERAL_FREQMHZ $reference_mhz PCW_EN_RST0_PORT 1 \
    PCW_USE_M_AXI_GP0 1 PCW_USE_FABRIC_INTERRUPT 1 PCW_IRQ_F2P_INTR 1]

array set ps {
    clock ps/FCLK_CLK0
    reset ps/FCLK_RESET0_N
    interrupt ps/IRQ_F2P
    control ps/M_AXI_GP0
    port_clocks ps/M_AXI_GP0_ACLK
    matched_clocks {}
}
foreach index {0 1 2 3} {
    configure ps [list PCW_USE_S_AXI_HP$index 1 PCW_S_AXI_HP${index}_DATA_WIDTH $bus_bits]
    lappend ps(ports) ps/S_AXI_HP$index
    lappend ps(port_clocks) ps/S_AXI_HP${index}_ACLK
    lappend ps(dram) ps/S_AXI_HP$index/HP${index}_DDR_LOWOCM
}
