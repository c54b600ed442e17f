# Packages the accelerator as the IP unhaze:user:unhaze:1.0, in the folder ip. Source settings.tcl first.

create_project -force -part $part unhaze_ip ip_project
add_files -norecurse $sources
set_property top unhaze [current_fileset]
update_compile_order -fileset sources_1
ipx::package_project -force -import_files -root_dir ip -vendor unhaze -library user -taxonomy /UserIP
set core [ipx::current_core]
set_property name unhaze $core
set_property version 1.0 $core
set_property display_name unhaze $core
set_property description "Takes fog out of camera images" $core

# What the packager infers from pin names changes between releases, so all of it is declared afresh.
ipx::remove_all_bus_interface $core
ipx::remove_all_memory_map $core
ipx::remove_all_address_space $core

foreach interface $interfaces {
    lassign $interface name kind mode pins parameters
    set bus [ipx::add_bus_interface $name $core]
    set_property abstraction_type_vlnv xilinx.com:${kind}_rtl:1.0 $bus
    set_property bus_type_vlnv xilinx.com:${kind}:1.0 $bus
    set_property interface_mode $mode $bus
    foreach {signal pin} $pins {
        set_property physical_name $pin [ipx::add_port_map $signal $bus]
    }
    foreach {parameter value} $parameters {
        set_property value $value [ipx::add_bus_parameter $parameter $bus]
    }
    if {$kind eq "interface:aximm" && $mode eq "master"} {
        set space [ipx::add_address_space $name $core]
        set_property range 4294967296 $space
        set_property width $bus_bits $space
        set_property master_address_space_ref $name $bus
    } elseif {$kind eq "interface:aximm"} {
        set block [ipx::add_address_block registers [ipx::add_memory_map $name $core]]
        set_property range $register_bytes $block
        set_property width 32 $block
        set_property usage register $block
        set_property slave_memory_map_ref $name $bus
    }
}

ipx::create_xgui_files $core
ipx::update_checksums $core
ipx::check_integrity $core
ipx::save_core $core
close_project
