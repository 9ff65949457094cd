cmake_minimum_required(VERSION 3.25)

# Where scripts/setup puts conda-forge's packages, on a system other than Debian.
set(toolchain ${CMAKE_CURRENT_SOURCE_DIR}/.toolchain)
if(DEFINED ENV{TILE_TOOLCHAIN})
  set(toolchain $ENV{TILE_TOOLCHAIN})
endif()
if(EXISTS ${toolchain}/conda-meta)
  list(PREPEND CMAKE_PREFIX_PATH ${toolchain})
  set(TILE_LIBRARY_PATH ${toolchain}/lib)
endif()

# Clang precompiles MLIR's templates, which makes each compiler source some twenty times quicker to build.
# Under pip, CXX is not the user's choice: it names the compiler that built Python.
if(NOT CMAKE_CXX_COMPILER AND (SKBUILD OR NOT DEFINED ENV{CXX}))
  if(TILE_LIBRARY_PATH)
    set(CMAKE_CXX_COMPILER ${toolchain}/bin/clang++)
    set(CMAKE_C_COMPILER ${toolchain}/bin/clang)
  else()
    find_program(CMAKE_CXX_COMPILER clang++-22)
    find_program(CMAKE_C_COMPILER clang-22)
  endif()
endif()
project(Tile VERSION 0.2.0 LANGUAGES C CXX)

option(TILE_WERROR "Treat warnings as errors" OFF)
option(TILE_BUILD_TESTS "Build the tests, examples and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(TILE_BUILD_PYTHON "Build the Python package's extension module" ${PROJECT_IS_TOP_LEVEL})
option(TILE_RUNTIME_ONLY "Build only libtile_runtime, which needs no LLVM, and so can be cross-compiled" OFF)

set(TILE_SANITIZE "" CACHE STRING "address (with UBSan, and for libFuzzer) or thread; see scripts/sanitize")

include(cmake/Toolchain.cmake)
include(cmake/Sanitizers.cmake)
include(cmake/Fmt.cmake)
if(NOT TILE_RUNTIME_ONLY)
  include(cmake/Mlir.cmake)
endif()
include(cmake/Library.cmake)

tile_add_component(core RUNTIME)
tile_add_component(runtime RUNTIME)
if(TILE_RUNTIME_ONLY)
  install(TARGETS tile_runtime_library LIBRARY DESTINATION lib)
  install(DIRECTORY include/tile DESTINATION include)
  return()
endif()

include(cmake/Layers.cmake)
include(cmake/Profiles.cmake)

# Each folder may include headers only from itself and from those before it.
tile_set_layers(core runtime io dialect passes cost codegen schedule sim jit aot frontend kernels collectives)

tile_add_component(io MLIR)
tile_add_component(dialect MLIR)
tile_add_component(passes MLIR)
tile_add_component(cost MLIR)
tile_add_component(codegen MLIR)
tile_add_component(schedule MLIR)
tile_add_component(sim/common MLIR)
tile_add_component(sim/reference MLIR)
tile_add_component(sim/ptx)
tile_add_component(sim/metal/compile MLIR)
tile_add_component(sim/metal/run)
tile_add_component(sim/ascend/compile MLIR)
tile_add_component(sim/ascend/run)
tile_add_component(jit MLIR)
tile_add_component(aot MLIR)
tile_add_component(frontend MLIR)
tile_add_component(kernels)
tile_add_component(collectives)
# The simulators of Metal and Ascend run on Boost's fibers, and compile with the clang that belongs to this LLVM.
if(NOT TILE_LIBRARY_PATH) # conda-forge has only the shared library.
  set(Boost_USE_STATIC_LIBS ON)
endif()
find_package(Boost REQUIRED CONFIG COMPONENTS context)
target_link_libraries(tile_sim_metal_run PRIVATE Boost::headers)
target_link_libraries(tile_sim_ascend_run PRIVATE Boost::headers)
target_link_libraries(tile PRIVATE Boost::context)
set_source_files_properties(sim/common/Clang.cpp PROPERTIES
                            COMPILE_DEFINITIONS TILE_CLANG_OF_BUILD="${LLVM_TOOLS_BINARY_DIR}/clang")
# These run at every launch, or for every index, so they are worth optimising further than the rest of the compiler.
set_source_files_properties(frontend/CApi.cpp frontend/Call.cpp frontend/Kernel.cpp frontend/RepeatedCall.cpp
                            passes/analysis/IndexBuilder.cpp
                            PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS $<$<CONFIG:>:-O2>)

include(cmake/TileKernels.cmake)
set(programs tools/tilec)
if(TILE_BUILD_PYTHON)
  list(APPEND programs python)
endif()
if(TILE_BUILD_TESTS)
  enable_testing()
  # No test reads or writes the user's own cache.
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/TestEnvironment.cmake CONTENT
       "set(ENV{TILE_CACHE_DIR} [[${PROJECT_BINARY_DIR}/tests/cache]])\nset(ENV{TILE_CACHE_LIMIT} 0)\n")
  set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES ${PROJECT_BINARY_DIR}/TestEnvironment.cmake)
  list(APPEND programs examples bench tests tools/lint)
endif()
foreach(folder IN LISTS programs)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()
include(cmake/Install.cmake)
