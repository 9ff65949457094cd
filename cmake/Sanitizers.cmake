# TILE_SANITIZE, for scripts/sanitize. LLVM's own archives are not instrumented, and nor is the code that Tile makes.
if(TILE_SANITIZE STREQUAL address)
  # vptr would need the type information of classes that are hidden inside LLVM.
  set(checks -fsanitize=address,undefined -fno-sanitize=vptr,function -fno-sanitize-recover=all)
  add_compile_options(${checks} -fno-omit-frame-pointer -O1)
  add_link_options(${checks})
elseif(TILE_SANITIZE STREQUAL thread)
  # Every folder: in one that is left out, the guard of a local static goes unseen, and its readers seem to race.
  add_compile_options(-fsanitize=thread)
  add_link_options(-fsanitize=thread)
elseif(TILE_SANITIZE)
  message(FATAL_ERROR "TILE_SANITIZE is '${TILE_SANITIZE}', but must be address or thread")
endif()

# What the fuzzers are steered by, besides all that uses MLIR.
set(TILE_FUZZED_FOLDERS core sim/ptx)
