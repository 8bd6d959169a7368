// The whole C++ API.
#pragma once

#include "dunnock/backends.h"
#include "dunnock/builder.h"
#include "dunnock/error.h"
#include "dunnock/generator.h"
#include "dunnock/layers.h"
#include "dunnock/lora_trainer.h"
#include "dunnock/quantize.h"
#include "dunnock/session.h"
#include "dunnock/tensor_file.h"
#include "dunnock/train.h"
