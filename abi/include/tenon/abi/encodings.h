/* The names of weight encodings. encodings.md gives the layout of each. */
#ifndef TENON_ABI_ENCODINGS_H
#define TENON_ABI_ENCODINGS_H

#define TENON_ENCODING_F32 "f32/1"
#define TENON_ENCODING_F16 "f16/1"
#define TENON_ENCODING_BF16 "bf16/1"

/* Evenly spaced levels. */
#define TENON_ENCODING_Q2_0 "q2_0/1" /* Since 1.1. */
#define TENON_ENCODING_Q4_0 "q4_0/1"
#define TENON_ENCODING_Q4_1 "q4_1/1"
#define TENON_ENCODING_Q5_0 "q5_0/1"
#define TENON_ENCODING_Q5_1 "q5_1/1"
#define TENON_ENCODING_Q8_0 "q8_0/1"
#define TENON_ENCODING_Q2_K "q2_k/1"
#define TENON_ENCODING_Q3_K "q3_k/1"
#define TENON_ENCODING_Q4_K "q4_k/1"
#define TENON_ENCODING_Q5_K "q5_k/1"
#define TENON_ENCODING_Q6_K "q6_k/1"

/* Sixteen levels from codebooks.h. */
#define TENON_ENCODING_IQ4_NL "iq4_nl/1"
#define TENON_ENCODING_IQ4_XS "iq4_xs/1"
#define TENON_ENCODING_MXFP4 "mxfp4/1"
#define TENON_ENCODING_NVFP4 "nvfp4/1"

/* Points of a lattice from codebooks.h. */
#define TENON_ENCODING_IQ1_S "iq1_s/1"
#define TENON_ENCODING_IQ1_M "iq1_m/1"
#define TENON_ENCODING_IQ2_XXS "iq2_xxs/1"
#define TENON_ENCODING_IQ2_XS "iq2_xs/1"
#define TENON_ENCODING_IQ2_S "iq2_s/1"
#define TENON_ENCODING_IQ3_XXS "iq3_xxs/1"
#define TENON_ENCODING_IQ3_S "iq3_s/1"

/* Grouped: tenon_weight_desc has their parameters. */
#define TENON_ENCODING_INT4 "int4/1"
#define TENON_ENCODING_INT8 "int8/1"
#define TENON_ENCODING_FP8 "fp8/1"

#endif
