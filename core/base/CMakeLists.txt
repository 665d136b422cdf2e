# The vocabulary that every layer shares: bytes, time, addresses, text, errors and log lines.
vpn_layer(vpn_base)
target_include_directories(vpn_base PUBLIC ${PROJECT_SOURCE_DIR})
# Distributions ship no static fmt.
target_link_libraries(vpn_base PUBLIC $<IF:$<BOOL:${VPN_PORTABLE}>,fmt::fmt-header-only,fmt::fmt>)
set_source_files_properties(version.cpp PROPERTIES COMPILE_DEFINITIONS VPN_VERSION="${PROJECT_VERSION}")
