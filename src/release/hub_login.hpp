#pragma once

#include <string>

#include "support/http.hpp"

namespace kbuild {

struct HubLogin {
  std::string endpoint;      // Without a final '/'.
  std::string token;         // Empty if there is none.
  std::string token_source;  // For messages: a variable or a file.
};

// Looks where huggingface_hub looks, in its order.
HubLogin find_hub_login(const Environment& environment, HttpClient& http);

// For the programs that kbuild runs, none of which has any business with the Hub.
Environment without_hub_secrets(Environment environment);

}  // namespace kbuild
