# tile_add_kernels(NAME PROGRAM [TARGETS T...] [KERNEL K] [AS C_NAME] [CORES N] [ARGS NAME=TYPE[SHAPE]...]
#                  [SET KEY=VALUE...] [FLAGS -I... -D...] [DEPENDS FILE...])
#
# Compiles PROGRAM ahead of time, as `tilec compile --emit object` does, into the static library NAME. What links that
# can include <NAME.h>, and needs only Tile::runtime. docs/deploying.md has an example.
function(tile_add_kernels name program)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "KERNEL;AS;CORES" "TARGETS;ARGS;SET;FLAGS;DEPENDS")
  if(arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "tile_add_kernels does not take ${arg_UNPARSED_ARGUMENTS}")
  endif()
  if(NOT arg_TARGETS)
    set(arg_TARGETS cpu)
  endif()
  list(JOIN arg_TARGETS , targets)
  list(TRANSFORM arg_KERNEL PREPEND --kernel=)
  list(TRANSFORM arg_AS PREPEND --name=)
  list(TRANSFORM arg_CORES PREPEND --cores=)
  list(TRANSFORM arg_ARGS PREPEND --arg=)
  list(TRANSFORM arg_SET PREPEND --set=)

  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${name}.tile)
  file(MAKE_DIRECTORY ${folder})
  set(object ${folder}/${name}.o)
  set(environment "")
  set(dependency_file "")
  if(program MATCHES "[./]")
    cmake_path(ABSOLUTE_PATH program)
    list(APPEND arg_DEPENDS ${program})
  endif()
  string(TOLOWER ${program} lowered)
  if(lowered MATCHES "\\.(cpp|cc|cxx)$")
    # The compiler lists the headers that the file includes, so that an edit to one compiles the kernels again.
    list(APPEND arg_FLAGS --cxxflag=-MD --cxxflag=-MF${folder}/${name}.d --cxxflag=-MQ${object})
    set(dependency_file DEPFILE ${folder}/${name}.d)
    if(CMAKE_CXX_COMPILER)
      set(environment CXX=${CMAKE_CXX_COMPILER})
    endif()
  endif()
  add_custom_command(OUTPUT ${object} ${folder}/${name}.h DEPENDS Tile::tilec Tile::tile ${arg_DEPENDS} ${dependency_file}
    COMMAND ${CMAKE_COMMAND} -E env ${environment} $<TARGET_FILE:Tile::tilec> compile ${program} --target ${targets}
            --emit object -o ${object} ${arg_KERNEL} ${arg_AS} ${arg_CORES} ${arg_ARGS} ${arg_SET} ${arg_FLAGS}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR} COMMENT "Compiling the kernels ${name} for ${targets}" VERBATIM)

  add_library(${name} STATIC ${object} ${folder}/${name}.h)
  if(CMAKE_CXX_COMPILER_LOADED)
    set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX)
  else()
    set_target_properties(${name} PROPERTIES LINKER_LANGUAGE C)
  endif()
  target_include_directories(${name} INTERFACE ${folder})
  # Code for an older processor may call the maths library.
  target_link_libraries(${name} INTERFACE Tile::runtime m)
endfunction()
