/* The C API. */
#pragma once

#include <dunnock/dunnock.h>
