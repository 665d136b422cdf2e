include(GNUInstallDirs)

install(TARGETS vpn)
install(FILES vpn.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES vpn.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME vpn)
# Not LIBDIR, which names the architecture. The units name no path, so they suit both /usr and /usr/local.
install(FILES vpn-client@.service vpn-server@.service DESTINATION lib/systemd/system)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs DESTINATION ${CMAKE_INSTALL_DOCDIR})

set(CPACK_PACKAGE_CONTACT "The vpn authors <root@localhost>" CACHE STRING "Who maintains the package")
set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS procps)  # the units run ps
set(CPACK_DEBIAN_PACKAGE_SUGGESTS libp11-kit0)  # loaded only for a smartcard
set(CPACK_PACKAGE_DESCRIPTION "A client, a server and a certificate authority in one program.")
include(CPack)
