#include "core/support/cgroups.hpp"

#include <fstream>
#include <string>

namespace tenon {

namespace fs = std::filesystem;

std::vector<fs::path> cgroup_folders(std::string_view controller, const fs::path& root) {
  const std::string listed = "," + std::string(controller) + ",";
  std::vector<fs::path> folders;
  std::ifstream memberships(root / "proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string path;
  while (std::getline(memberships, id, ':') && std::getline(memberships, controllers, ':') &&
         std::getline(memberships, path)) {
    if (!controllers.empty() && ("," + controllers + ",").find(listed) == std::string::npos) {
      continue;
    }
    // A container may see its own group at the mount point, whatever path it is told.
    const fs::path mount = root / "sys/fs/cgroup" / controllers;
    for (fs::path group = fs::path(path).relative_path();; group = group.parent_path()) {
      folders.push_back(mount / group);
      if (group.empty()) break;
    }
  }
  return folders;
}

}  // namespace tenon
