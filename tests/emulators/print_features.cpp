// Prints the CPU features that the host finds usable, one to a line.

#include <fmt/core.h>

#include "loaders/plugins/machine.hpp"

int main() {
  for (const auto& feature : tenon::this_machine().features) {
    if (feature.usable) fmt::print("{}\n", feature.name);
  }
}
