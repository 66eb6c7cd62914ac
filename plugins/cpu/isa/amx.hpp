// AVX-512 with VNNI, and AMX's tiles for the GEMM of formats/tile_kernel.hpp.
#pragma once

#include "isa/avx512_vnni.hpp"

#ifndef TENON_CPU_TILES
#define TENON_CPU_TILES "isa/amx_tiles.hpp"
#endif
#include TENON_CPU_TILES
