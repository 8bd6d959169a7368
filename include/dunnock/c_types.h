/* The types that the C interfaces share. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* NOLINTBEGIN: C has its own conventions. */

typedef enum dnk_dtype {
  DNK_FLOAT32,
  DNK_FLOAT64,
  DNK_FLOAT16,
  DNK_BFLOAT16,
  DNK_INT8,
  DNK_INT16,
  DNK_INT32,
  DNK_INT64,
  DNK_UINT8,
  DNK_UINT16,
  DNK_UINT32,
  DNK_UINT64,
  DNK_BOOL
} dnk_dtype;

#define DNK_MAX_RANK 12

typedef struct dnk_type {
  dnk_dtype dtype;
  int32_t rank;
  int64_t shape[DNK_MAX_RANK];
} dnk_type;

/* Dense and row-major. */
typedef struct dnk_tensor {
  dnk_type type;
  void* data;
} dnk_tensor;

/* NOLINTEND */
