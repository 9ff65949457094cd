add_executable(tile_collective_tests CollectiveTest.cpp ../support/OnDevice.cpp)
target_link_libraries(tile_collective_tests PRIVATE tile GTest::gtest_main ${CMAKE_DL_LIBS})
target_compile_options(tile_collective_tests PRIVATE $<$<CONFIG:>:-O0>)
if(TILE_CUDA_HEADERS)
  target_include_directories(tile_collective_tests SYSTEM PRIVATE ${TILE_CUDA_HEADERS})
endif()

# Debian installs both families side by side. Where there is no MPI at all, the tests fail rather than pass unrun.
find_program(TILE_OPEN_MPI NAMES mpirun.openmpi mpirun)
find_program(TILE_MPICH mpirun.mpich)
set(environment OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1
    PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_btl=self,vader
    OMPI_MCA_btl_vader_single_copy_mechanism=none TILE_NUM_THREADS=1)
function(tile_test_on_ranks name launcher ranks)
  add_test(NAME ${name}/${ranks} COMMAND ${launcher} -n ${ranks} ${ARGN})
  set_tests_properties(${name}/${ranks} PROPERTIES ENVIRONMENT "${environment}" PROCESSORS 2 TIMEOUT 300 LABELS mpi)
endfunction()
# Open MPI leaks from plug-ins that it has unloaded, which no suppression can name. The run with MPICH looks for leaks.
list(APPEND environment LSAN_OPTIONS=detect_leaks=0)
foreach(ranks 2 4)
  tile_test_on_ranks(collectives ${TILE_OPEN_MPI} ${ranks} $<TARGET_FILE:tile_collective_tests> --gtest_brief=1)
  tile_test_on_ranks(example/parallel_block ${TILE_OPEN_MPI} ${ranks} $<TARGET_FILE:parallel_block> cpu)
endforeach()
if(TILE_MPICH)
  list(POP_BACK environment)
  list(APPEND environment TILE_MPI_LIBRARY=libmpich.so.12)
  tile_test_on_ranks(collectives/mpich ${TILE_MPICH} 2 $<TARGET_FILE:tile_collective_tests> --gtest_filter=*/cpu)
endif()
