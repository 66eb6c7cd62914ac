/* The names of weight encodings. encodings.md gives the layout of each. */
#ifndef TENON_ABI_ENCODINGS_H
#define TENON_ABI_ENCODINGS_H

#define TENON_ENCODING_F32 "f32/1"
#define TENON_ENCODING_F16 "f16/1"
#define TENON_ENCODING_BF16 "bf16/1"
#define TENON_ENCODING_Q4_0 "q4_0/1"
#define TENON_ENCODING_Q5_0 "q5_0/1"
#define TENON_ENCODING_Q8_0 "q8_0/1"
#define TENON_ENCODING_Q4_K "q4_k/1"
#define TENON_ENCODING_Q5_K "q5_k/1"
#define TENON_ENCODING_Q6_K "q6_k/1"

#endif
