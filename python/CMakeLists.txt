# The package's extension module. It lies beside libtile, which is how the package finds it in a build, a bundle or a
# wheel. In nanobind's split mode, one build serves every Python from 3.10 on, and the part that depends on the
# interpreter is the package nanobind-backend.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)

function(tile_pip_install folder)
  if(NOT EXISTS ${folder})
    execute_process(COMMAND ${Python_EXECUTABLE} -m pip install --quiet --disable-pip-version-check --no-compile
                            --target ${folder} ${ARGN} RESULT_VARIABLE failed ERROR_VARIABLE problem)
    if(failed)
      message(FATAL_ERROR "${problem}The Python package needs nanobind. -DTILE_BUILD_PYTHON=OFF leaves it out.")
    endif()
  endif()
endfunction()

# For a wheel, pip sees to both. A build or a bundle is used with no installing, so it has a backend for each Python.
if(NOT SKBUILD)
  set(nanobind_ROOT ${CMAKE_CURRENT_BINARY_DIR}/nanobind-3.1.0)
  tile_pip_install(${nanobind_ROOT} nanobind==3.1.0)
  foreach(version 3.10 3.11 3.12 3.13 3.14)
    tile_pip_install(${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/nanobind/${version} nanobind-backend==1.0.0
                     --python-version ${version} --only-binary :all:)
  endforeach()
endif()
find_package(nanobind 3.1 CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS native/*.cpp)
# The backend's name becomes a macro, in which clang-tidy would take a hyphen for a minus.
nanobind_add_module(tile_python BACKEND_MODULE nanobind_backend BACKEND_PYPI nanobind_backend NB_DOMAIN tile NOMINSIZE
                    NB_SUPPRESS_WARNINGS ${sources})
target_compile_definitions(tile_python PRIVATE NDEBUG)
target_link_libraries(tile_python PRIVATE tile tile_fmt tile_headers Threads::Threads)
# A RUNPATH would hide the interpreter's RPATH. Conda's Python would then get the system's older libstdc++, and could no
# longer import PyTorch.
if(NOT APPLE)
  target_link_options(tile_python PRIVATE LINKER:--disable-new-dtags)
endif()
