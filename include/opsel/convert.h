/* The type converter that opsel's adapters use, for a host's weights and activations. */
#ifndef OPSEL_CONVERT_H_
#define OPSEL_CONVERT_H_

#include "opsel/opsel.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Converts `count` adjacent values between f32 and bf16 or f16, rounding to nearest even, or copies
 * values of one type. Both arrays are in the device's memory, and may not overlap. */
OPSEL_API opsel_status opsel_convert(const opsel_context* context, opsel_dtype from_type,
                                     const void* from, opsel_dtype to_type, void* to, size_t count,
                                     void* stream);

#ifdef __cplusplus
}
#endif

#endif /* OPSEL_CONVERT_H_ */
