# The package's extension module. It keeps to the stable ABI, so one build serves every Python from 3.10 on. It lies
# beside libtile, which is how the package finds it in a build, a bundle or a wheel.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
add_library(tile_python MODULE ${sources})
set_target_properties(tile_python PROPERTIES PREFIX "" SUFFIX .abi3.so CXX_VISIBILITY_PRESET hidden)
target_compile_definitions(tile_python PRIVATE Py_LIMITED_API=0x030A0000)
target_link_libraries(tile_python PRIVATE tile tile_headers Python::Module Threads::Threads)
