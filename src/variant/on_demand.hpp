#pragma once

#include "spec/project.hpp"
#include "variant/variant.hpp"

namespace kbuild {

// Adds the layers whose headers the variant's sources include. Gives a notice for each that the
// project's lock withholds.
Strings add_on_demand_layers(const Project& project, const Catalog& catalog, Variant& variant);

}  // namespace kbuild
