add_executable(tilec Bench.cpp Commands.cpp Main.cpp Options.cpp)
target_link_libraries(tilec PRIVATE tile)
