pkg_check_modules(seccomp REQUIRED IMPORTED_TARGET libseccomp>=2.5)

vpn_layer(vpn_platform)
target_link_libraries(vpn_platform PUBLIC vpn_base Threads::Threads PRIVATE PkgConfig::seccomp)

# Only its headers: the card's process loads the library, so that no other tunnel maps it.
if(VPN_WITH_PKCS11)
    pkg_check_modules(p11_kit p11-kit-1)
    if(p11_kit_FOUND)
        target_compile_definitions(vpn_platform PRIVATE VPN_HAVE_PKCS11)
        target_include_directories(vpn_platform SYSTEM PRIVATE ${p11_kit_INCLUDE_DIRS})
        target_link_libraries(vpn_platform PRIVATE ${CMAKE_DL_LIBS})
    endif()
endif()

# Its header defines hundreds of macros.
set_source_files_properties(card/pkcs11.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# It replaces operator delete, which the compiler should not inline into other code.
set_source_files_properties(process/wiping.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
if(VPN_SANITIZE)
    set_source_files_properties(process/wiping.cpp PROPERTIES COMPILE_DEFINITIONS VPN_SANITIZED)
endif()
