cmake_minimum_required(VERSION 3.25)

# Clang precompiles MLIR's templates, which makes each compiler source some twenty times quicker to build.
if(NOT CMAKE_CXX_COMPILER AND NOT DEFINED ENV{CXX})
  find_program(CMAKE_CXX_COMPILER clang++-22)
  find_program(CMAKE_C_COMPILER clang-22)
endif()
project(Tile VERSION 0.1.0 LANGUAGES C CXX)

option(TILE_WERROR "Treat warnings as errors" OFF)
option(TILE_BUILD_TESTS "Build the tests, examples and benchmarks" ${PROJECT_IS_TOP_LEVEL})

include(cmake/Toolchain.cmake)
include(cmake/Mlir.cmake)
include(cmake/Library.cmake)

tile_add_component(core)
tile_add_component(runtime)
tile_add_component(sim/ptx)
tile_add_component(sim/metal/run)
tile_add_component(kernels)
tile_add_component(dialect MLIR)
tile_add_component(passes MLIR)
tile_add_component(codegen MLIR)
tile_add_component(sim/reference MLIR)
tile_add_component(sim/metal/compile MLIR)
tile_add_component(jit MLIR)
tile_add_component(frontend MLIR)
# sim:metal runs threads as Boost's fibers, and compiles with the clang that belongs to this LLVM.
set(Boost_USE_STATIC_LIBS ON)
find_package(Boost REQUIRED CONFIG COMPONENTS context)
target_link_libraries(tile_sim_metal_run PRIVATE Boost::headers)
target_link_libraries(tile PRIVATE Boost::context)
set_source_files_properties(sim/metal/compile/Clang.cpp PROPERTIES
                            COMPILE_DEFINITIONS TILE_CLANG_OF_BUILD="${LLVM_TOOLS_BINARY_DIR}/clang")
# These run at every launch, so unlike the compiler they are worth optimising.
set_source_files_properties(frontend/Call.cpp frontend/Kernel.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON
                            COMPILE_OPTIONS $<$<CONFIG:>:-O2>)

set(programs tools/tilec)
if(TILE_BUILD_TESTS)
  enable_testing()
  list(APPEND programs examples bench tests tools/lint)
endif()
foreach(folder IN LISTS programs)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()
