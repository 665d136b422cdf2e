pkg_check_modules(sodium REQUIRED IMPORTED_TARGET libsodium)

vpn_layer(vpn_crypto)
target_link_libraries(vpn_crypto PUBLIC vpn_base PRIVATE OpenSSL::SSL OpenSSL::Crypto PkgConfig::sodium)

include(CheckCXXSymbolExists)
check_cxx_symbol_exists(swapcontext ucontext.h HAVE_SWAPCONTEXT)
if(NOT HAVE_SWAPCONTEXT)  # musl
    target_link_libraries(vpn_crypto PRIVATE ucontext)
endif()

if(VPN_WITH_IPSEC_MB AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    find_path(IPSEC_MB_INCLUDE_DIR intel-ipsec-mb.h)
    find_library(IPSEC_MB_LIBRARY IPSec_MB)
    if(IPSEC_MB_INCLUDE_DIR AND IPSEC_MB_LIBRARY)
        target_compile_definitions(vpn_crypto PRIVATE VPN_HAVE_IPSEC_MB)
        target_include_directories(vpn_crypto SYSTEM PRIVATE ${IPSEC_MB_INCLUDE_DIR})
        target_link_libraries(vpn_crypto PRIVATE ${IPSEC_MB_LIBRARY})
    endif()
endif()

# Its header defines SHA1 and the like as macros.
set_source_files_properties(stages/ipsec_mb_stage.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
