// Formatting. Arguments are what fmt knows, and anything with a to_string overload.
#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

namespace dunnock {

// The one place where fmt's implementation is compiled.
std::string format_arguments(std::string_view pattern, fmt::format_args arguments);

// A name matches itself too, whatever characters it has.
bool matches_glob(const std::string& name, const std::string& glob);

template <class T>
decltype(auto) displayed(const T& value) {
  if constexpr (requires { to_string(value); }) {
    return to_string(value);
  } else if constexpr (std::is_enum_v<T>) {
    return static_cast<int>(value);
  } else {
    return (value);
  }
}

template <class... Args>
std::string text(std::string_view pattern, const Args&... arguments) {
  const auto apply = [&](const auto&... shown) { return format_arguments(pattern, fmt::make_format_args(shown...)); };
  return apply(displayed(arguments)...);
}

template <class Range, class Show>
std::string join(const Range& items, std::string_view separator, Show show) {
  std::string result;
  bool first = true;
  for (const auto& item : items) {
    result += first ? "" : separator;
    result += show(item);
    first = false;
  }
  return result;
}

template <class Range>
std::string join(const Range& items, std::string_view separator = ", ") {
  return join(items, separator, [](const auto& item) { return text("{}", item); });
}

}  // namespace dunnock
