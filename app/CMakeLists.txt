find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_path(ASIO_INCLUDE_DIR asio.hpp REQUIRED)

vpn_layer(vpn_app EXCEPT "^main.cpp$")
target_include_directories(vpn_app SYSTEM PUBLIC ${ASIO_INCLUDE_DIR})
# Asio's own code is compiled once, in asio.cpp.
target_compile_definitions(vpn_app PUBLIC ASIO_SEPARATE_COMPILATION ASIO_NO_DEPRECATED ASIO_DISABLE_CO_AWAIT)
if(VPN_SANITIZE STREQUAL thread)
    # The sanitizer cannot follow Asio's fences, and GCC warns of each.
    target_compile_definitions(vpn_app PUBLIC ASIO_DISABLE_FENCED_BLOCK)
endif()
target_link_libraries(vpn_app PUBLIC vpn_core vpn_platform nlohmann_json::nlohmann_json PRIVATE CLI11::CLI11)
# For ns_initparse. It is a part of the C library, whose private symbols it uses, so it stays shared in a portable build.
target_link_libraries(vpn_app PRIVATE resolv ${CMAKE_DL_LIBS})

if(VPN_WITH_QRENCODE)
    find_path(QRENCODE_INCLUDE_DIR qrencode.h)
    find_library(QRENCODE_LIBRARY qrencode)
    if(QRENCODE_INCLUDE_DIR AND QRENCODE_LIBRARY)
        set_source_files_properties(site/enrolment.cpp PROPERTIES COMPILE_DEFINITIONS VPN_HAVE_QRENCODE)
        target_include_directories(vpn_app SYSTEM PRIVATE ${QRENCODE_INCLUDE_DIR})
        target_link_libraries(vpn_app PRIVATE ${QRENCODE_LIBRARY})
    endif()
endif()

add_executable(vpn main.cpp)
target_link_libraries(vpn PRIVATE vpn_app)

add_subdirectory(packaging)
