#include "release/hub_login.hpp"

#include <fmt/format.h>

#include "support/encoding.hpp"

namespace kbuild {
namespace {

bool is_on(const Environment& environment, const std::string& name) {
  return contains(Strings{"1", "on", "yes", "true"},
                  to_lower(variable(environment, name).value_or("")));
}

// CI settings are not read by a shell, so they may still hold ~ and $NAME.
fs::path expanded(const Environment& environment, std::string path) {
  if (path == "~" || path.starts_with("~/")) {
    path.replace(0, 1, "$HOME");
  }
  std::string rest;
  while (const auto parts = match(path, R"((.*)(\$\{([A-Za-z0-9_]+)\}|\$([A-Za-z0-9_]+))(.*))")) {
    const std::string name = (*parts)[2] + (*parts)[3];
    rest = variable(environment, name).value_or((*parts)[1]) + (*parts)[4] + rest;
    path = parts->front();
  }
  return path + rest;
}

fs::path token_file(const Environment& environment) {
  if (is_on(environment, "HUGGINGFACE_CO_STAGING")) {
    return expanded(environment, "~/.cache/huggingface_staging/token");
  }
  const std::string cache = variable(environment, "XDG_CACHE_HOME").value_or("~/.cache");
  const std::string home = variable(environment, "HF_HOME").value_or(cache + "/huggingface");
  return expanded(environment, variable(environment, "HF_TOKEN_PATH").value_or(home + "/token"));
}

std::string find_endpoint(const Environment& environment) {
  if (is_on(environment, "HUGGINGFACE_CO_STAGING")) {
    return "https://hub-ci.huggingface.co";
  }
  const std::string endpoint =
      variable(environment, "HF_ENDPOINT").value_or("https://huggingface.co");
  if (!match(endpoint, "https?://[^/?# ]+(/[^?# ]*)?")) {
    throw Error(fmt::format("HF_ENDPOINT is not a URL: {}", endpoint),
                {.hint = "write it like https://huggingface.co"});
  }
  return endpoint.substr(0, endpoint.find_last_not_of('/') + 1);
}

std::string identity_token(const Environment& environment, const std::string& audience,
                           HttpClient& http) {
  if (const auto given = variable(environment, "HF_OIDC_ID_TOKEN")) {
    return *given;
  }
  const auto url = variable(environment, "ACTIONS_ID_TOKEN_REQUEST_URL");
  const auto secret = variable(environment, "ACTIONS_ID_TOKEN_REQUEST_TOKEN");
  if (!url || !secret) {
    throw Error("HF_OIDC_RESOURCE is set, but there is no identity to show the Hub",
                {.hint = "grant the GitHub job `id-token: write`, or set HF_OIDC_ID_TOKEN"});
  }
  const char separator = url->contains('?') ? '&' : '?';
  return http
      .send({.url = *url + separator + "audience=" + percent_encoded(audience), .bearer = *secret})
      .json()
      .value("value", "");
}

// The Hub's Trusted Publishers: an OAuth token exchange.
std::string exchanged_token(const Environment& environment, const std::string& endpoint,
                            const std::string& resource, HttpClient& http) {
  const std::string identity = identity_token(environment, endpoint, http);
  HttpResponse response =
      http.send(json_request(endpoint + "/oauth/token",
                             {{"grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"},
                              {"subject_token_type", "urn:ietf:params:oauth:token-type:id_token"},
                              {"subject_token", identity},
                              {"resource", resource}}));
  if (!response.succeeded()) {
    response.body = identity.empty() ? response.body : replace_all(response.body, identity, "***");
    throw response.failure(
        fmt::format("add this workflow to the trusted publishers of {} on the Hub", resource));
  }
  return response.json().value("access_token", "");
}

std::string cleaned(const std::string& token) {
  return std::string(trim(join(split(token, "\r\n"), "")));
}

}  // namespace

HubLogin find_hub_login(const Environment& environment, HttpClient& http) {
  if (is_on(environment, "HF_HUB_OFFLINE")) {
    throw Error("HF_HUB_OFFLINE is set, so the Hub is out of reach", {.hint = "unset it"});
  }
  const std::string endpoint = find_endpoint(environment);
  if (const auto resource = variable(environment, "HF_OIDC_RESOURCE")) {
    return {.endpoint = endpoint,
            .token = cleaned(exchanged_token(environment, endpoint, *resource, http)),
            .token_source = "HF_OIDC_RESOURCE"};
  }
  for (const char* name : {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}) {
    if (const std::string token = cleaned(variable(environment, name).value_or(""));
        !token.empty()) {
      return {.endpoint = endpoint, .token = token, .token_source = name};
    }
  }
  const fs::path file = token_file(environment);
  return {.endpoint = endpoint,
          .token = fs::exists(file) ? cleaned(read_file(file)) : "",
          .token_source = file};
}

Environment without_hub_secrets(Environment environment) {
  for (const char* name : {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_OIDC_ID_TOKEN"}) {
    environment.erase(name);
  }
  return environment;
}

}  // namespace kbuild
