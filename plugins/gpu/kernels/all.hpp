// Every portable kernel, each as an overload of run().
#pragma once

#include "kernels/argmax.hpp"
#include "kernels/flash_attention.hpp"
#include "kernels/gemm_f32.hpp"
#include "kernels/gemm_int8.hpp"
#include "kernels/gemv.hpp"
#include "kernels/latent_attention.hpp"
#include "kernels/lora.hpp"
#include "kernels/moe_routing.hpp"
#include "kernels/norm_activation.hpp"
#include "kernels/prepare_heads.hpp"
#include "kernels/recurrence.hpp"
#include "kernels/rowwise.hpp"
