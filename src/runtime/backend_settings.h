// Reads the settings that choose threads and backends, for a session or a trainer.
#pragma once

#include "core/settings.h"
#include "core/text.h"

namespace dunnock {

inline int read_threads(const Settings& keys) {
  return static_cast<int>(std::min<int64_t>(keys.integer("threads", 0), INT32_MAX));
}

template <class Options>
void read_backend_choice(const Settings& keys, Options& options) {
  if (keys.has("backends")) options.backends = keys.words("backends");
  options.strict = keys.flag("strict", false);
  for (const Settings& rule : keys.tables("place")) {
    rule.allow("nodes backend");
    for (const std::string& glob : rule.words("nodes")) options.placements.emplace_back(glob, rule.word("backend"));
  }
  for (const std::string& backend : keys.table("backend_options").keys()) {
    const Settings own = keys.table("backend_options").table(backend);
    for (const std::string& key : own.keys()) options.backend_options[text("{}.{}", backend, key)] = own.word(key);
  }
}

}  // namespace dunnock
