pkg_check_modules(lz4 REQUIRED IMPORTED_TARGET liblz4)
find_package(nlohmann_json REQUIRED)

vpn_layer(vpn_core EXCEPT "^base/")
target_link_libraries(vpn_core PUBLIC vpn_crypto PRIVATE PkgConfig::lz4 nlohmann_json::nlohmann_json)

if(VPN_WITH_LZO)
    pkg_check_modules(lzo IMPORTED_TARGET lzo2)
    if(lzo_FOUND)
        target_compile_definitions(vpn_core PRIVATE VPN_HAVE_LZO)
        target_link_libraries(vpn_core PRIVATE PkgConfig::lzo)
    endif()
endif()
