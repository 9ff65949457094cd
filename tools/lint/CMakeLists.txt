# Only scripts/lint builds this, since it needs Clang's headers. clang-tidy itself provides the symbols.
add_library(tile_lint_scope MODULE EXCLUDE_FROM_ALL ProjectScope.cpp)
target_link_libraries(tile_lint_scope PRIVATE tile_mlir_headers)
