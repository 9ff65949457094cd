find_package(CLI11 2.1 REQUIRED CONFIG GLOBAL)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(tilec ${sources})
add_executable(Tile::tilec ALIAS tilec)
target_link_libraries(tilec PRIVATE tile tile_headers CLI11::CLI11)
set_source_files_properties(Main.cpp PROPERTIES COMPILE_DEFINITIONS TILE_VERSION="${PROJECT_VERSION}")
# Its time goes to the library, but for making random data.
list(FILTER sources EXCLUDE REGEX Bench.cpp)
set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:>:-O0>)
