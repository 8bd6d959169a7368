#include "media/labels.h"

#include "core/check.h"
#include "core/file_bytes.h"

namespace dunnock::media {

std::vector<std::string> load_labels(const std::filesystem::path& path) {
  const FileBytes file = with_context([&] { return path.string(); }, [&] { return FileBytes::map(path); });
  std::string_view rest = file.view();
  require(!rest.contains('\0'), "{}: the labels are not UTF-8 text; save them as UTF-8", path.string());
  if (rest.starts_with("\xef\xbb\xbf")) rest.remove_prefix(3);
  std::vector<std::string> labels;
  while (!rest.empty()) {
    std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
    rest.remove_prefix(line.size());
    rest.remove_prefix(rest.starts_with("\r\n") ? 2 : std::min<size_t>(rest.size(), 1));
    line = line.substr(0, line.find_last_not_of(" \t") + 1);
    labels.emplace_back(line.substr(std::min(line.find_first_not_of(" \t"), line.size())));
  }
  while (!labels.empty() && labels.back().empty()) labels.pop_back();
  require(!labels.empty(), "{}: the file has no labels", path.string());
  return labels;
}

}  // namespace dunnock::media
