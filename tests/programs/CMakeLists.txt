add_executable(print_program Print.cpp)
target_link_libraries(print_program PRIVATE tile)
target_compile_options(print_program PRIVATE $<$<CONFIG:>:-O0>)

# A C++ `if` on a value that only the device knows must not compile, and must say what to write instead.
foreach(type Index Tile)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/IfOn${type}.cpp)
  file(CONFIGURE OUTPUT ${source} CONTENT "#include <tile/elementwise.h>\nvoid f(tile::${type} x) { if (x < 1) {} }\n")
  add_test(NAME if_on_${type} COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -fsyntax-only -I${PROJECT_SOURCE_DIR}/include ${source})
  set_tests_properties(if_on_${type} PROPERTIES PASS_REGULAR_EXPRESSION "error.*when\\(condition, then, otherwise\\)")
endforeach()
