# Defines tile_fmt. Debian and conda-forge have fmt only as a shared library, which Tile must not need at run time, and
# its header-only mode adds seconds to every source. So its implementation is compiled once, from its headers.
find_package(fmt 9...<11 REQUIRED CONFIG)
add_library(tile_fmt STATIC ${CMAKE_CURRENT_LIST_DIR}/Fmt.cpp)
target_include_directories(tile_fmt SYSTEM PUBLIC $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)
