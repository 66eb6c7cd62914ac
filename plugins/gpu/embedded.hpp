// The files that tenon_embed() built into this library, each with a NUL after it.
#pragma once

extern "C" const char tenon_kernels[];

/// Only in the HIP plugin, and only if it is built for generic targets.
extern "C" const char tenon_generic_kernels[];
