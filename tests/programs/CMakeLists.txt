add_executable(print_program Print.cpp)
target_link_libraries(print_program PRIVATE tile)
target_compile_options(print_program PRIVATE $<$<CONFIG:>:-O0>)
