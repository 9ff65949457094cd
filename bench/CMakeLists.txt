file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(tile_bench ${sources})
target_link_libraries(tile_bench PRIVATE tile ${CMAKE_DL_LIBS})

add_library(tile_scoreboard MODULE scoreboard/Binding.cpp)
target_link_libraries(tile_scoreboard PRIVATE tile)
