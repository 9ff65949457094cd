file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(tile_random ${sources})
target_link_libraries(tile_random PRIVATE tile)
target_compile_options(tile_random PRIVATE $<$<CONFIG:>:-O0>)
target_precompile_headers(tile_random PRIVATE <algorithm> <cmath> <functional> <map> <memory> <optional> <set> <sstream>)

add_test(NAME random_programs COMMAND tile_random all 0-9999 --seconds 60)
set_tests_properties(random_programs PROPERTIES TIMEOUT 1200)
