#pragma once

#include "support/process.hpp"

namespace kbuild {

// HOME, or else the account's, or else "/", which is what Docker gives a user with no account.
fs::path home_folder(const Environment& environment);

// Fills the new folder `to` with links to all in `from` but `left_out`. As a program's HOME, it
// shows the user's settings without that one file.
void link_all_but(const fs::path& left_out, const fs::path& from, const fs::path& to);

}  // namespace kbuild
