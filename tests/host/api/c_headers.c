/* One C program may both embed the host and define a plugin. Compiling this is the test. */
#include <tenon/abi/backend.h>
#include <tenon/abi/encodings.h>
#include <tenon/abi/ops.h>
#include <tenon/tenon.h>
