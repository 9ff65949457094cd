find_package(Python3 REQUIRED COMPONENTS Interpreter)

foreach(folder dialect passes levels)
  add_test(NAME lit.${folder} COMMAND ${Python3_EXECUTABLE} -B ${LLVM_TOOLS_BINARY_DIR}/lit --verbose --workers 1
           --param build=${PROJECT_BINARY_DIR} --param llvm=${LLVM_TOOLS_BINARY_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/${folder})
endforeach()
add_test(NAME lit.every_message_is_tested COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/check_messages.py)

add_test(NAME dialect_doc_is_current COMMAND ${PROJECT_SOURCE_DIR}/scripts/dialect-doc --check)
set_tests_properties(dialect_doc_is_current PROPERTIES ENVIRONMENT LLVM_BIN=${LLVM_TOOLS_BINARY_DIR})
