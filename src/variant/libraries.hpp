#pragma once

#include "spec/project.hpp"
#include "variant/variant.hpp"

namespace kbuild {

// Checks the names in `depends` and in kbuild.toml's [ptxas] against the catalog.
void check_catalog_names(const Project& project, const Catalog& catalog);

// Adds the header libraries and the replacement ptxas that a compiled variant needs.
void add_libraries(const Project& project, const Catalog& catalog, Variant& variant);

}  // namespace kbuild
