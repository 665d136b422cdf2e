find_package(doctest REQUIRED)

add_library(doctest_main OBJECT unit/main.cpp)
target_link_libraries(doctest_main PUBLIC doctest::doctest vpn_base)
target_compile_definitions(doctest_main INTERFACE DOCTEST_CONFIG_SUPER_FAST_ASSERTS)

file(GLOB_RECURSE support_sources CONFIGURE_DEPENDS unit/support/*.cpp)
add_library(test_support STATIC ${support_sources})
target_link_libraries(test_support PUBLIC vpn_core OpenSSL::SSL)
set_source_files_properties(unit/support/data_files.cpp PROPERTIES
    COMPILE_DEFINITIONS VPN_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")

# Each program links its own layer and those below it, so a dependency that points the wrong way fails to link.
foreach(layer crypto core platform app)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS unit/${layer}/*.cpp)
    add_executable(test_${layer} ${sources} $<TARGET_OBJECTS:doctest_main>)
    target_link_libraries(test_${layer} PRIVATE doctest_main vpn_${layer})
    if(NOT layer STREQUAL platform)
        target_link_libraries(test_${layer} PRIVATE test_support)
    endif()
    add_test(NAME ${layer} COMMAND test_${layer} --source-file-exclude=*/core/tunnel/*)
endforeach()
# Apart, so that it runs beside the rest of its layer.
add_test(NAME life_cycle COMMAND test_core --source-file=*/core/tunnel/*)
set_tests_properties(core life_cycle PROPERTIES COST 100)

add_executable(load_generator benchmarks/load_generator.cpp)
target_link_libraries(load_generator PRIVATE vpn_core vpn_platform)

add_executable(slow_line benchmarks/slow_line.cpp)
target_link_libraries(slow_line PRIVATE vpn_platform)

# The namespace tests compile this themselves, in each version of the interface. Here it is only for the linters.
add_library(probe_plugin OBJECT EXCLUDE_FROM_ALL e2e/logins/probe_plugin.cpp)
target_compile_definitions(probe_plugin PRIVATE INTERFACE_VERSION=3)

add_subdirectory(fuzz)
