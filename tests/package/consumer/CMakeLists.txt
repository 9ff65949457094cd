# A stranger's project. It takes Tile from find_package, or from the git URL in TILE_URL.
cmake_minimum_required(VERSION 3.25)
project(Consumer C CXX)

if(TILE_URL)
  include(FetchContent)
  FetchContent_Declare(Tile GIT_REPOSITORY ${TILE_URL} GIT_TAG ${TILE_TAG})
  FetchContent_MakeAvailable(Tile)
else()
  find_package(Tile 0.1 REQUIRED)
endif()

add_executable(just_in_time just_in_time.cpp kernels.cpp)
target_link_libraries(just_in_time PRIVATE Tile::tile my_kernels long_k)

tile_add_kernels(my_kernels kernels.cpp TARGETS cpu sm_90a)
tile_add_kernels(long_k matmul AS long_k TARGETS sm_90a ARGS "a=bf16[384,16384]" "b=bf16[384,16384]" SET b_trans=true)
add_executable(ahead_of_time ahead_of_time.c)
target_link_libraries(ahead_of_time PRIVATE my_kernels)
