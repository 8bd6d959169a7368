// Printing results for programs.
#pragma once

#include <iostream>
#include <nlohmann/json.hpp>

#include "dunnock/model.h"
#include "dunnock/report.h"

namespace dunnock::cli {

using Json = nlohmann::ordered_json;

// Names from a model need not be valid UTF-8.
inline void print_json(const Json& value) {
  std::cout << value.dump(2, ' ', false, Json::error_handler_t::replace) << '\n';
}

// Open dimensions, and an unknown rank, are null.
inline Json json_of(const TensorInfo& info) {
  Json shape = info.has_shape ? Json::array() : Json();
  for (const int64_t size : info.shape) shape.push_back(size < 0 ? Json() : Json(size));
  return {{"name", info.name}, {"dtype", to_string(info.dtype)}, {"shape", shape}};
}

inline Json json_of(const KernelRecord& record) {
  return {{"step", record.step},   {"kernel", record.kernel},         {"backend", record.backend},
          {"nodes", record.nodes}, {"result", record.result},         {"flops", record.flops},
          {"bytes", record.bytes}, {"live_bytes", record.live_bytes}, {"fallback_reason", record.fallback_reason}};
}

inline Json json_of(const EdgeRecord& edge) {
  return {{"from", edge.from},
          {"from_backend", edge.from_backend},
          {"to", edge.to},
          {"to_backend", edge.to_backend},
          {"strategy", edge.strategy},
          {"memory", edge.memory},
          {"bytes", edge.bytes}};
}

template <class T>
Json json_of(const std::vector<T>& items) {
  Json list = Json::array();
  for (const T& item : items) list.push_back(json_of(item));
  return list;
}

}  // namespace dunnock::cli
