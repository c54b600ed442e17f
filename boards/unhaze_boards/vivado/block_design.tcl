# The processor, one MMCM, the accelerator and a video DMA. Everything but the DSPs runs on one clock.

# Adds the catalogue's newest version of an IP.
proc add_ip {kind name {settings {}}} {
    set versions [get_ipdefs -all "xilinx.com:ip:${kind}:*"]
    create_bd_cell -type ip -vlnv [lindex [lsort -dictionary $versions] end] $name
    configure $name $settings
}

proc configure {cell settings} {
    set properties {}
    foreach {name value} $settings {
        lappend properties CONFIG.$name $value
    }
    if {[llength $properties]} {
        set_property -dict $properties [get_bd_cells $cell]
    }
}

proc wire {source args} {
    foreach sink $args {
        connect_bd_net [get_bd_pins $source] [get_bd_pins $sink]
    }
}

proc link {master slave} {
    connect_bd_intf_net [get_bd_intf_pins $master] [get_bd_intf_pins $slave]
}

# Joins masters to slaves, with a register on every channel.
proc interconnect {name masters slaves} {
    global clock
    add_ip axi_interconnect $name [list NUM_SI [llength $masters] NUM_MI [llength $slaves]]
    wire $clock $name/ACLK
    wire reset/interconnect_aresetn $name/ARESETN
    foreach {side ends} [list S $masters M $slaves] {
        set index 0
        foreach end $ends {
            set slot [format %s%02d $side $index]
            if {$side eq "S"} {
                link $end $name/${slot}_AXI
                configure $name [list ${slot}_HAS_REGSLICE 1]
            } else {
                link $name/${slot}_AXI $end
            }
            wire $clock $name/${slot}_ACLK
            wire reset/peripheral_aresetn $name/${slot}_ARESETN
            incr index
        }
    }
}

create_bd_design system
source $family.tcl

# Both clocks come from one MMCM, so that paths between them are timed as synchronous.
set clocks [list PRIMITIVE MMCM PRIM_SOURCE No_buffer RESET_TYPE ACTIVE_LOW RESET_PORT resetn]
if {$double_clock} {
    set clock clocks/clk_out2
    lappend clocks CLKOUT1_REQUESTED_OUT_FREQ [expr {2 * $clock_mhz}] {*}$ps(matched_clocks)
    lappend clocks CLKOUT2_USED true CLKOUT2_REQUESTED_OUT_FREQ $clock_mhz
} else {
    set clock clocks/clk_out1
    lappend clocks CLKOUT1_REQUESTED_OUT_FREQ $clock_mhz
}
add_ip clk_wiz clocks $clocks
add_ip proc_sys_reset reset
wire $ps(clock) clocks/clk_in1
wire $ps(reset) clocks/resetn reset/ext_reset_in
wire clocks/locked reset/dcm_locked
wire $clock reset/slowest_sync_clk {*}$ps(port_clocks)

create_bd_cell -type ip -vlnv unhaze:user:unhaze:1.0 unhaze
wire $clock unhaze/aclk
if {$double_clock} {
    wire clocks/clk_out1 unhaze/aclk2x
}
wire reset/peripheral_aresetn unhaze/aresetn
wire unhaze/irq $ps(interrupt)

# The writer starts a frame on TUSER. Realignment, which narrow streams alone can have, allows any width.
set realigns [expr {$video_bits <= 64}]
add_ip axi_vdma video_dma [list \
    c_addr_width 32 c_num_fstores 1 \
    c_include_mm2s 1 c_m_axi_mm2s_data_width $bus_bits c_m_axis_mm2s_tdata_width $video_bits \
    c_mm2s_max_burst_length 16 c_mm2s_genlock_mode 0 c_use_mm2s_fsync 0 c_include_mm2s_dre $realigns \
    c_include_s2mm 1 c_m_axi_s2mm_data_width $bus_bits \
    c_s2mm_max_burst_length 16 c_s2mm_genlock_mode 0 c_use_s2mm_fsync 2 c_include_s2mm_dre $realigns]
foreach side {s_axi_lite m_axi_mm2s m_axis_mm2s m_axi_s2mm s_axis_s2mm} {
    wire $clock video_dma/${side}_aclk
}
wire reset/peripheral_aresetn video_dma/axi_resetn
link video_dma/M_AXIS_MM2S unhaze/s_axis_video
link unhaze/m_axis_video video_dma/S_AXIS_S2MM

interconnect control [list $ps(control)] {unhaze/s_axi video_dma/S_AXI_LITE}
set address $core_address
foreach window {unhaze/s_axi/registers video_dma/S_AXI_LITE/Reg} {
    assign_bd_address -offset [format 0x%08X $address] -range [format 0x%08X $window_bytes] \
        -target_address_space [get_bd_addr_spaces ps/Data] [get_bd_addr_segs $window] -force
    set address [expr {$address + $window_bytes}]
}

# For each port to DRAM, its masters and their address spaces. A writing master gives its address before it has
# the data, and would hold up another that shared its channel. So the DMA's writer joins a master that only reads.
set ports {
    {unhaze/m_axi0 unhaze/m_axi0 video_dma/M_AXI_S2MM video_dma/Data_S2MM}
    {unhaze/m_axi1 unhaze/m_axi1 video_dma/M_AXI_MM2S video_dma/Data_MM2S}
    {unhaze/m_axi2 unhaze/m_axi2}
    {unhaze/m_axi3 unhaze/m_axi3}
}
foreach index {0 1 2 3} masters $ports port $ps(ports) dram $ps(dram) {
    interconnect memory$index [dict keys $masters] [list $port]
    foreach name [dict values $masters] {
        set space [get_bd_addr_spaces $name]
        assign_bd_address -target_address_space $space [get_bd_addr_segs $dram] -force
        foreach other [get_bd_addr_segs [file dirname $dram]/*] {
            if {[get_property NAME $other] ne [file tail $dram]} {
                exclude_bd_addr_seg -quiet -target_address_space $space $other
            }
        }
    }
}
# In packet mode, a read is issued only once it has room. A stalled stream then never blocks the weights.
configure memory1 {S01_HAS_DATA_FIFO 2}

validate_bd_design
save_bd_design

set clock_hz [get_property CONFIG.FREQ_HZ [get_bd_pins $clock]]
if {$double_clock && abs([get_property CONFIG.FREQ_HZ [get_bd_pins clocks/clk_out1]] - 2 * $clock_hz) > 2} {
    error "the MMCM cannot make $clock_mhz MHz and exactly twice that; choose a multiple of 5 MHz"
}
