# libtile.so holds every component, and LLVM with its symbols hidden.
add_library(tile_headers INTERFACE)
target_include_directories(tile_headers INTERFACE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR})

add_library(tile SHARED $<TARGET_OBJECTS:tile_pch>)
add_library(Tile::tile ALIAS tile)
find_package(Threads REQUIRED)
target_link_libraries(tile PUBLIC tile_headers PRIVATE tile_mlir Threads::Threads ${CMAKE_DL_LIBS})
target_link_options(tile PRIVATE LINKER:--gc-sections LINKER:--exclude-libs,ALL LINKER:--as-needed LINKER:-z,defs
                    LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map)

# Builds every source under a folder into libtile. Only components marked MLIR can see LLVM's headers.
function(tile_add_component folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.cpp)
  if(NOT sources)
    return()
  endif()
  string(MAKE_C_IDENTIFIER tile_${folder} name)
  add_library(${name} OBJECT ${sources})
  target_link_libraries(${name} PRIVATE tile_headers)
  if(MLIR IN_LIST ARGN)
    target_link_libraries(${name} PRIVATE tile_mlir_headers)
    target_precompile_headers(${name} REUSE_FROM tile_pch)
    add_dependencies(${name} tile_ods)
  endif()
  target_sources(tile PRIVATE $<TARGET_OBJECTS:${name}>)
endfunction()
