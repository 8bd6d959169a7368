// Decoding sound, and fitting it to a model's input.
#pragma once

#include <filesystem>

#include "media/image.h"

namespace dunnock::media {

// Mixes the channels to one. A float input gets samples from -1 to 1, and int16 gets them as 16-bit PCM.
// The last open axis of `wanted` takes the clip's length. With none, a shorter clip is filled up with silence, and a
// longer one is cut. Nothing is resampled.
Prepared load_audio(const std::filesystem::path& path, const TensorInfo& wanted);

}  // namespace dunnock::media
