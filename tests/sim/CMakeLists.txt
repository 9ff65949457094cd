# The simulator alone, so that these build without the compiler.
add_library(tile_sim_standalone STATIC $<TARGET_OBJECTS:tile_sim_ptx> $<TARGET_OBJECTS:tile_core>)
target_link_libraries(tile_sim_standalone PUBLIC tile_headers)

add_executable(ptx-run PtxRun.cpp)
target_link_libraries(ptx-run PRIVATE tile_sim_standalone)
