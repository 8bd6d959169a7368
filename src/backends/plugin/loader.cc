#include "backends/plugin/loader.h"

#include <dlfcn.h>
#include <link.h>

#include <map>
#include <mutex>
#include <set>

#include "backends/plugin/host.h"
#include "backends/registry.h"
#include "core/check.h"
#include "ops/custom.h"

namespace dunnock {
namespace {

namespace fs = std::filesystem;

struct Loaded {
  std::recursive_mutex mutex;
  std::set<const dnk_plugin*> tables;
  std::map<std::string, const dnk_backend*, std::less<>> backends;
};

Loaded& loaded() {
  static Loaded all;
  return all;
}

// The folder of the program or the library that this code is in.
fs::path own_folder() {
  Dl_info info = {};
  link_map* module = nullptr;
  const bool is_library = dladdr1(&hosting::kHost, &info, reinterpret_cast<void**>(&module), RTLD_DL_LINKMAP) != 0 &&
                          module->l_name[0] != 0;
  std::error_code ignored;
  return fs::canonical(is_library ? module->l_name : "/proc/self/exe", ignored).parent_path();
}

// By name. An installation may have been moved, and a build tree and the Python package have a folder of their own.
std::map<std::string, fs::path, std::less<>> installed() {
  const fs::path here = own_folder();
  std::map<std::string, fs::path, std::less<>> files;
  for (const fs::path& folder :
       {here.filename() == "bin" ? here.parent_path() / DUNNOCK_PLUGIN_FOLDER
        : here.filename() == fs::path(DUNNOCK_PLUGIN_FOLDER).parent_path().filename() ? here / "dunnock"
                                                                                      : here / "dunnock-plugins",
        fs::path(DUNNOCK_INSTALL_PREFIX) / DUNNOCK_PLUGIN_FOLDER}) {
    std::error_code ignored;
    for (const fs::path& file : fs::directory_iterator(folder.is_absolute() ? folder : "", ignored)) {
      if (file.extension() == ".so") files.emplace(file.stem(), file);
    }
  }
  return files;
}

void check_backend(const dnk_backend& table) {
  require(table.size >= sizeof(dnk_backend), "the table of a backend is too short");
  require(
      table.name && table.open && table.close && table.refuse && table.take && table.release_kernel && table.enqueue,
      "a backend lacks its name or a function that is not optional");
  const std::string_view name = table.name;
  require(!loaded().backends.contains(name) && !std::ranges::contains(kBuiltInBackends, name) && name != "core" &&
              !name.empty(),
          "there is a backend named '{}' already", name);
}

void check_operator(const dnk_operator& table) {
  require(table.size >= sizeof(dnk_operator), "the table of an operator is too short");
  require(table.name && table.infer && table.run, "an operator lacks its name or a function that is not optional");
  require(find_custom_operator(table.name) == nullptr, "there is an operator named '{}' already", table.name);
}

}  // namespace

void add_plugin(const dnk_plugin& table) {
  require(table.version == DNK_PLUGIN_VERSION,
          "it was built for version {} of the plug-in interface, but this Dunnock has version {}; build it again",
          table.version, DNK_PLUGIN_VERSION);
  require(table.size >= sizeof(dnk_plugin) && table.host != nullptr, "its table is incomplete");
  const std::lock_guard lock(loaded().mutex);
  if (loaded().tables.contains(&table)) return;
  const std::span backends(table.backends, table.backend_count);
  const std::span operators(table.operators, table.operator_count);
  for (const dnk_backend* backend : backends) check_backend(*backend);
  for (const dnk_operator* op : operators) check_operator(*op);
  *table.host = &hosting::kHost;
  loaded().tables.insert(&table);
  for (const dnk_backend* backend : backends) loaded().backends.emplace(backend->name, backend);
  for (const dnk_operator* op : operators) add_custom_operator(*op);
}

void load_plugin(const fs::path& path) {
  // With a bare name, the loader would search other folders.
  void* library = dlopen(fs::absolute(path.empty() ? "." : path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr)
    throw Unavailable(
        text("cannot load the plug-in {}: {}", path.string(), dlerror()));  // NOLINT(concurrency-mt-unsafe)
  with_context([&] { return text("plug-in {}", path.string()); },
               [&] {
                 const auto* table = static_cast<const dnk_plugin*>(dlsym(library, "dnk_plugin_table"));
                 require(table, "it is not one of Dunnock's, since it has no dnk_plugin_table");
                 add_plugin(*table);
               });
}

namespace hosting {

const dnk_backend* find_backend(std::string_view name) {
  const std::lock_guard lock(loaded().mutex);
  const auto& backends = loaded().backends;
  if (!backends.contains(name)) {
    const auto files = installed();
    if (const auto file = files.find(name); file != files.end()) load_plugin(file->second);
  }
  const auto found = backends.find(name);
  return found != backends.end() ? found->second : nullptr;
}

std::vector<std::string> backend_names() {
  const std::lock_guard lock(loaded().mutex);
  std::set<std::string> names;
  for (const auto& [name, table] : loaded().backends) names.insert(name);
  for (const auto& [name, file] : installed()) names.insert(name);
  return {names.begin(), names.end()};
}

}  // namespace hosting
}  // namespace dunnock
