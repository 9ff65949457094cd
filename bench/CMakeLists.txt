link_libraries(tile_fmt)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(tile_bench ${sources})
target_link_libraries(tile_bench PRIVATE tile ${CMAKE_DL_LIBS})

file(GLOB programs CONFIGURE_DEPENDS scoreboard/suites/*/*.cpp)
add_library(tile_scoreboard MODULE scoreboard/UserKernels.cpp ${programs})
target_link_libraries(tile_scoreboard PRIVATE tile)
target_compile_options(tile_scoreboard PRIVATE $<$<CONFIG:>:-O0>)

add_executable(tile_growth growth/Main.cpp)
target_link_libraries(tile_growth PRIVATE tile)
target_compile_options(tile_growth PRIVATE $<$<CONFIG:>:-O0>)

add_executable(tile_estimates estimates/Main.cpp Data.cpp)
target_link_libraries(tile_estimates PRIVATE tile)
