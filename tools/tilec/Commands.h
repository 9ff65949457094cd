#pragma once

#include "tools/tilec/Options.h"

namespace tile::cli {

/// The library kernel or the file that the options name.
Kernel kernelOf(const Options &options);
Device deviceOf(const Options &options);
/// The settings, and the tensors of the input file, if there is one.
Arguments argumentsOf(const Options &options, Device device);
/// Makes the outputs that are not among the arguments, adds them, and gives every tensor that the kernel writes.
Arguments addOutputs(const Kernel &kernel, Arguments &arguments);

void run(const Options &options);
void compile(const Options &options);
void bench(const Options &options);
void tune(const Options &options);
void list();
void devices();

} // namespace tile::cli
