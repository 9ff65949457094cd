# A sanitised library cannot be loaded by a program that is not.
if(NOT TILE_SANITIZE)
  find_program(TILE_GXX g++)
  set(compilers ${CMAKE_CXX_COMPILER})
  if(TILE_GXX AND NOT APPLE)
    list(APPEND compilers ${TILE_GXX})
  endif()
  add_test(NAME package.installed COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check installed ${PROJECT_BINARY_DIR} ${compilers})
  set_tests_properties(package.installed PROPERTIES TIMEOUT 900)
endif()

# So that clang-tidy knows how these are compiled. `check` is what runs them.
tile_add_kernels(my_kernels consumer/kernels.cpp TARGETS sm_90a)
tile_add_kernels(long_k matmul AS long_k TARGETS sm_90a ARGS "a=bf16[384,16384]" "b=bf16[384,16384]" SET b_trans=true)
add_library(package_consumer OBJECT consumer/just_in_time.cpp consumer/kernels.cpp)
target_link_libraries(package_consumer PRIVATE tile my_kernels long_k)
target_compile_options(package_consumer PRIVATE $<$<CONFIG:>:-O0>)
add_dependencies(package_consumer my_kernels long_k)
