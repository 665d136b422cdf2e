pkg_check_modules(seccomp REQUIRED IMPORTED_TARGET libseccomp>=2.5)

vpn_layer(vpn_platform)
target_link_libraries(vpn_platform PUBLIC vpn_base Threads::Threads PRIVATE PkgConfig::seccomp)
